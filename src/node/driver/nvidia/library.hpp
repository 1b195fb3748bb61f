#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "node/driver/nvidia/nvml_functions.hpp"

namespace gputare::nvidia {

/// Loads one of the driver's libraries, wherever the driver has put it.
Result<void*> open_library(const char* name);

/// Loads NVML for the rest of the process's life. It is never shut down or unloaded: a thread may be
/// stuck inside it, and the kernel releases everything at exit. The error says where we looked.
Result<std::shared_ptr<const nvml::Functions>> load_library();

/// The file that was loaded.
std::string library_file(void* library);

/// The text in a buffer that NVML filled, whether or not it wrote the terminator.
template <std::size_t Size>
std::string text_in(const std::array<char, Size>& buffer) {
  const std::string_view all(buffer.data(), Size);
  return std::string(all.substr(0, all.find('\0')));
}

}  // namespace gputare::nvidia
