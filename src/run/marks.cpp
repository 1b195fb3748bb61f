#include "run/marks.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include "base/text.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_name = 1024;
constexpr std::size_t most_lines = 100'000;

}  // namespace

MarksFile::MarksFile(const std::string& run_id) : path_(temporary_folder() / ("gputare-marks-" + run_id)) {
  UniqueFd file{::open(path_.c_str(), O_RDONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)};
  if (file) lines_.emplace(std::move(file), longest_name);
}

MarksFile::~MarksFile() {
  if (lines_) ::unlink(path_.c_str());
}

std::vector<Marked> MarksFile::take() {
  std::vector<Marked> marks;
  while (lines_ && !overflow_) {
    const auto line = lines_->next();
    if (line && !*line) break;
    if (!line || ++lines_taken_ > most_lines) {
      overflow_ =
          Error{fmt::format("$GPUTARE_MARKS takes {} lines of up to {} bytes, so the rest is left out",
                            most_lines, longest_name)};
    } else if (const auto name = trim(**line); !name.empty()) {
      marks.push_back({name == "--end" ? std::nullopt : std::optional<std::string>{name}});
    }
  }
  return marks;
}

}  // namespace gputare
