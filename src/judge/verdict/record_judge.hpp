#pragma once

#include <functional>
#include <optional>

#include "base/os/files.hpp"
#include "judge/verdict/judge.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Judges a run as its events come, live or from its record. Where only a part is to be judged, it goes over
/// them again at the end: from the record, and from a temporary file for those that the record cannot give
/// back.
class RecordJudge {
 public:
  /// `amend` changes the policy that the `run` event brings. It is called once.
  explicit RecordJudge(Path record, std::function<void(Policy&)> amend = nullptr);
  RecordJudge(const RecordJudge&) = delete;
  RecordJudge& operator=(const RecordJudge&) = delete;

  /// Once one event is not in the record, no later one is.
  void observe(const Event& event, bool is_in_the_record = true);
  /// Uses this window in place of the record's own.
  void use_window(WindowRead window) { window_ = std::move(window); }
  /// The second pass is to read this, and not the record. Call it before the first event.
  void read_again_from(EventSource source) { source_ = std::move(source); }
  /// Call it once, after the last event.
  Summary finish();
  /// The judge of the whole run, as far as that has got.
  Judge& so_far() { return whole_; }

 private:
  void begin(const Event& event, const RunStarted& header);
  void spool(const Event& event);
  [[nodiscard]] Result<Summary> judge_again(std::vector<Span> part) const;

  Path record_;
  std::function<void(Policy&)> amend_;
  Policy policy_;
  std::optional<Event> header_;
  Judge whole_{[this](Policy& policy) { policy = policy_; }};
  PartFinder finder_;
  std::optional<WindowRead> window_;

  EventSource source_;
  /// The record is held open, since CMD may remove it or its folder.
  UniqueFd kept_record_;
  std::size_t recorded_ = 0;
  UniqueFd spool_;
  std::size_t spooled_ = 0;
  std::optional<SystemError> spool_failure_;
};

}  // namespace gputare
