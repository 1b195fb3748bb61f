#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "record/model/event.hpp"
#include "record/model/hook.hpp"

namespace gputare::hooks {

/// One line of a hook's output.
struct Notice {
  /// Nothing for a note, which cannot drain a node.
  std::optional<HookCondition> condition;
  /// It does not name the GPUs.
  Error text;
  std::vector<std::string> gpus;
  /// "GPUs 0-3".
  std::string place;

  [[nodiscard]] std::string message() const { return place.empty() ? text.what : place + ": " + text.what; }
};

/// What a hook has found and done so far.
struct Outcome {
  /// The job's, by UUID, and as "GPUs 0-3".
  std::vector<std::string> gpus;
  std::string place;
  std::vector<Notice> notices;
  /// What it is at, such as "reading the GPUs". Empty once it has finished.
  std::string stage = "starting";
  /// The time that has been allowed for the driver to start.
  Seconds start_time{0};

  [[nodiscard]] std::set<HookCondition> conditions() const;
};

std::string encode_outcome(const Outcome& outcome);
std::optional<Outcome> decode_outcome(std::string_view line);

/// Builds an outcome, and passes it on after each change, since the process may never get further.
class Progress {
 public:
  explicit Progress(std::function<void(const Outcome&)> pass_on) : pass_on_(std::move(pass_on)) {}

  void begin(std::string stage);
  void finish() { begin(""); }
  void note_start_time(Seconds allowed);
  void learn(const Hello& hello, const std::vector<std::string>& job_gpus);
  /// What is said alike of several GPUs becomes one notice.
  void add(std::optional<HookCondition> condition, Error text, const std::optional<std::string>& gpu = {});

 private:
  std::function<void(const Outcome&)> pass_on_;
  Hello hello_;
  Outcome outcome_;
};

}  // namespace gputare::hooks
