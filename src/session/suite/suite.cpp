#include "session/suite/suite.hpp"

#include <fmt/format.h>

#include <span>

namespace gputare {
namespace {

std::vector<Error> write_result_to(std::span<const Path> files, std::string_view text) {
  std::vector<Error> warnings;
  for (const Path& file : files)
    if (const auto written = replace_file(file, text); !written)
      warnings.push_back(cannot_write_result(file, written.error()));
  return warnings;
}

}  // namespace

Error cannot_write_result(const Path& file, SystemError error) {
  return {fmt::format("cannot write the suite's result {}: {}", file.native(), error.text()),
          "name a file that can be written"};
}

Result<> Suite::add_result_file(std::string_view flag, const std::string& file) {
  if (!command_.can_resolve(file))
    return fail(fmt::format("--suite cannot tell which file the shell means by {} {}", flag, file),
                "give its whole path, with no variable in it");
  (is_stream(file) ? streams_ : files_).emplace_back(file);
  return {};
}

void Suite::print_result_at_the_end() {
  prints_its_result_ = true;
  streams_.emplace_back("/dev/stdout");
}

std::vector<Error> Suite::amend_result(std::string text) {
  result_ = std::move(text);
  return write_result_to(files_, result_);
}

std::vector<Error> Suite::deliver() const {
  return result_.empty() ? std::vector<Error>{} : write_result_to(streams_, result_);
}

Result<std::unique_ptr<Suite>> make_suite(SuiteKind kind, std::vector<std::string> command, bool merges) {
  CommandWords words{std::move(command)};
  if (merges && words.is_redirected())
    return fail(
        "the shell line redirects the suite's output, which a retry would replace with that of a few cases",
        "redirect the output of gputare itself");
  return (kind == SuiteKind::nvbench ? make_nvbench : make_google_benchmark)(std::move(words), merges);
}

}  // namespace gputare
