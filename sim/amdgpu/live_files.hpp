// What reading and writing the tree does at this moment, faults and all.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "sim/amdgpu/tree.hpp"
#include "sim/model/faults.hpp"
#include "sim/model/shared.hpp"

namespace gputare::sim::amdgpu {

class LiveFiles {
 public:
  explicit LiveFiles(SharedNode& shared) : shared_(shared) {}

  /// Null if there is no such path. Good until the next call.
  const Entry* find(const std::string& path);
  Faults faults(const std::string& path, Access access);
  bool is_writable(const Entry& entry, unsigned uid) const;

  SystemResult<std::vector<std::string>> list(const std::string& folder);
  SystemResult<std::string> read(const std::string& path);
  SystemResult<> write(const std::string& path, std::string_view text);

 private:
  SystemResult<> check(const std::string& path, Access access);

  SharedNode& shared_;
  std::optional<std::uint32_t> shape_;
  Tree tree_;
};

}  // namespace gputare::sim::amdgpu
