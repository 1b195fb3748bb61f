#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "base/result.hpp"

namespace gputare::sim {

/// The folder that holds this executable.
Result<Path> own_folder();

/// The simulated libraries, as files.
class Library {
 public:
  struct Export {
    std::string name;
    /// Of its entry in the dynamic symbol table.
    std::size_t offset;
  };

  /// Finds it beside this executable, in a build tree or an installation.
  static Result<Library> find();

  /// The names of its functions.
  std::vector<std::string> calls() const;

  /// Puts CUDA and HIP, which are one file, into `folder` under `name`.
  Result<> install_runtime(const Path& folder, const char* name, std::span<const std::string> missing) const;

  /// Puts NVML into `folder`. With `missing` calls that is a copy whose symbol table lacks them, so
  /// that `dlsym` fails as it does on an old driver.
  Result<> install(const Path& folder, std::span<const std::string> missing) const;

  /// The simulated libdcgm, or else a library without its functions, which hides the host's.
  Result<> install_dcgm(const Path& folder, bool present) const;

 private:
  Path file_;
  std::vector<Export> exports_;
  std::vector<Export> runtime_exports_;
};

}  // namespace gputare::sim
