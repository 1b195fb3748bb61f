#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "node/selection/selection.hpp"
#include "record/model/event.hpp"
#include "session/suite/command_words.hpp"

namespace gputare {

using CaseNames = std::set<std::string>;

/// No argument or variable of a Linux program may be longer than 128 KiB. A choice of cases that takes more
/// than this is left out, so the whole suite runs.
inline constexpr std::size_t longest_choice_of_cases = 64'000;

/// Knows how one benchmark framework reports its cases, and how it is made to run only some. One object
/// serves all the runs of a command, and each run calls `begin`, `follow`, `figures` and `end` in this order.
class Suite {
 public:
  struct Launch {
    std::vector<std::string> command;
    std::vector<VariableChange> environment;
  };
  /// The suite has just left a case behind. There is no name if it was starting up, or skipped that case.
  using Boundary = std::optional<std::string>;

  /// With `merges`, a run of only some cases puts their results into the user's result files. Without it,
  /// such a run leaves those files alone.
  Suite(CommandWords command, bool merges) : command_(std::move(command)), merges_(merges) {}
  virtual ~Suite() = default;
  Suite(const Suite&) = delete;
  Suite& operator=(const Suite&) = delete;

  /// Returns how to start the suite so that it reports into `pipe`, and runs at least the cases in `only`. If
  /// `only` is empty, the suite runs as the user typed it.
  virtual Result<Launch> begin(const Path& pipe, const CaseNames& only) = 0;
  /// Takes the next bytes from the pipe.
  virtual std::vector<Boundary> follow(std::string_view bytes) = 0;
  /// One metric for each case that this run has measured or has failed at.
  virtual Result<std::vector<Metric>> figures() = 0;
  /// Ends the run, of which the cases in `counted` count. Returns warnings.
  virtual std::vector<Error> end(const CaseNames& counted) = 0;

  [[nodiscard]] bool merges() const { return merges_; }
  /// The user's JSON files, which hold each case's last result after every run that merges.
  [[nodiscard]] const std::vector<Path>& result_files() const { return files_; }
  /// Whether the JSON result is all that standard output should get. `deliver` then prints it.
  [[nodiscard]] bool prints_its_result() const { return prints_its_result_; }
  /// Call this after the last run. It writes the result to the streams, where it could not have been amended.
  [[nodiscard]] std::vector<Error> deliver() const;

 protected:
  [[nodiscard]] const CommandWords& command() const { return command_; }
  /// Notes where the user wants the JSON result. `flag` is for the error.
  Result<> add_result_file(std::string_view flag, const std::string& file);
  void print_result_at_the_end();

  /// The JSON text with each case's last result.
  [[nodiscard]] const std::string& result() const { return result_; }
  void set_result(std::string text) { result_ = std::move(text); }
  /// Also writes the text to the result files, and returns warnings.
  std::vector<Error> amend_result(std::string text);

 private:
  CommandWords command_;
  bool merges_;
  std::vector<Path> files_;
  std::vector<Path> streams_;
  bool prints_its_result_ = false;
  std::string result_;
};

/// Refuses a command whose cases could not be followed, or whose results a repeat would spoil.
Result<std::unique_ptr<Suite>> make_suite(SuiteKind kind, std::vector<std::string> command, bool merges);

Result<std::unique_ptr<Suite>> make_google_benchmark(CommandWords command, bool merges);
Result<std::unique_ptr<Suite>> make_nvbench(CommandWords command, bool merges);

Error cannot_write_result(const Path& file, SystemError error);

}  // namespace gputare
