#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace gputare::hooks {

/// A folder of small files that an exporter reads, held against other jobs' hooks. Our own files in it have
/// names that begin with a dot, which every exporter passes over.
class MappingFolder {
 public:
  /// Makes it if need be.
  static Result<MappingFolder> hold(const Path& folder, Time deadline);

  [[nodiscard]] std::vector<std::string> names() const;
  /// Empty if there is no such plain file.
  [[nodiscard]] std::string read(const std::string& name) const;
  /// The exporter sees the old text or the new, and may read it whatever our umask.
  [[nodiscard]] Result<> write(const std::string& name, std::string_view text) const;
  [[nodiscard]] Result<> remove(const std::string& name) const;

 private:
  MappingFolder(Path folder, UniqueFd lock) : folder_(std::move(folder)), lock_(std::move(lock)) {}

  Path folder_;
  UniqueFd lock_;
};

}  // namespace gputare::hooks
