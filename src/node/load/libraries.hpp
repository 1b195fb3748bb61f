#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "record/model/gpu.hpp"

namespace gputare::load {

Result<void*> open_cuda_library();

/// Loads the library NAME.so of the newest ROCm that is there.
Result<void*> open_rocm_library(std::string_view name);

struct Library {
  std::string_view name;
  /// What cannot be done without the library.
  std::string_view purpose;
  Result<std::string> file;
  bool is_optional = false;
};

/// Loads each of a vendor's libraries that gputare can use, and calls nothing in them.
std::vector<Library> find_libraries(Vendor vendor);

}  // namespace gputare::load
