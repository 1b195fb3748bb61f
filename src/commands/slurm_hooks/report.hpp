#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "commands/slurm_hooks/options.hpp"
#include "record/model/event.hpp"

namespace gputare::hooks {

/// One line of a hook's output.
struct HookFinding {
  /// A finding without a condition is only a note, and cannot drain a node.
  std::optional<HookCondition> condition;
  /// The text does not name the GPUs.
  Error text;
  std::vector<std::string> gpus;
  /// The GPUs in words, such as "GPUs 0-3".
  std::string place;

  [[nodiscard]] std::string message() const { return place.empty() ? text.what : place + ": " + text.what; }
};

/// What a hook has found and done so far.
struct HookReport {
  /// The job's GPUs by UUID, and in words such as "GPUs 0-3".
  std::vector<std::string> gpus;
  std::string place;
  std::vector<HookFinding> findings;
  /// What the hook is doing, such as "reading the GPUs". It is empty once the hook has finished.
  std::string stage = "starting";
  /// The time that has been allowed for the driver to start.
  Seconds start_time{0};

  [[nodiscard]] std::set<HookCondition> conditions() const;
};

std::string encode_report(const HookReport& report);
std::optional<HookReport> decode_report(std::string_view line);

/// Builds a report, and passes it on after each change, since the process may hang or die at any point.
class ReportBuilder {
 public:
  explicit ReportBuilder(std::function<void(const HookReport&)> pass_on) : pass_on_(std::move(pass_on)) {}

  void begin(std::string stage);
  void finish() { begin(""); }
  void note_start_time(Seconds allowed);
  void learn(const Hello& hello, const std::vector<std::string>& job_gpus);
  /// Adds a finding. The same finding on several GPUs becomes one finding that names them all.
  void add(std::optional<HookCondition> condition, Error text, const std::optional<std::string>& gpu = {});

 private:
  std::function<void(const HookReport&)> pass_on_;
  Hello hello_;
  HookReport report_;
};

}  // namespace gputare::hooks
