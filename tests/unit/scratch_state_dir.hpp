#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <system_error>

namespace gputare {

/// An empty state folder that is removed with this object.
class ScratchStateDir {
 public:
  ScratchStateDir() {
    std::string name = testing::TempDir() + "gputare-state-XXXXXX";
    EXPECT_NE(::mkdtemp(name.data()), nullptr);
    path_ = name;
  }
  ~ScratchStateDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  ScratchStateDir(const ScratchStateDir&) = delete;
  ScratchStateDir& operator=(const ScratchStateDir&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace gputare
