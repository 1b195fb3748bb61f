#include "judge/verdict/record_judge.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <tuple>

#include "base/os/scratch_file.hpp"
#include "judge/metrics/per_token.hpp"
#include "judge/metrics/spec.hpp"
#include "judge/verdict/conclusion.hpp"
#include "judge/verdict/phases.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/reader.hpp"

namespace gputare {
namespace {

/// Gives the judge `count` events, after the first `skipped`. Returns false if the file no longer has them. A
/// record that is still growing has more.
bool replay(const UniqueFd& file, std::size_t skipped, std::size_t count, Judge& judge) {
  if (count == 0) return true;
  std::size_t seen = 0;
  std::ignore = read_record(fmt::format("/proc/self/fd/{}", file.get()), [&](const Event& event) {
    ++seen;
    if (seen > skipped && seen <= skipped + count) judge.observe(event);
  });
  return seen >= skipped + count;
}

}  // namespace

RecordJudge::RecordJudge(Path record, std::function<void(Policy&)> amend)
    : record_(std::move(record)), amend_(std::move(amend)) {}

void RecordJudge::begin(const Event& event, const RunStarted& header) {
  header_ = event;
  policy_ = header.policy;
  if (amend_) amend_(policy_);
  if (is_a_part(policy_.part) && !source_ && !is_stream(record_))
    kept_record_ = UniqueFd{::open(record_.c_str(), O_RDONLY | O_CLOEXEC)};
}

void RecordJudge::observe(const Event& event, bool is_in_the_record) {
  if (const auto* const header = std::get_if<RunStarted>(&event.body); header != nullptr && !header_)
    begin(event, *header);
  whole_.observe(event);
  if (!is_a_part(policy_.part)) return;
  finder_.observe(event);
  if (const auto* const read = std::get_if<WindowRead>(&event.body); read != nullptr && !window_)
    window_ = *read;
  if (source_) return;
  if (kept_record_ && is_in_the_record) {
    ++recorded_;
  } else {
    spool(event);
  }
}

void RecordJudge::spool(const Event& event) {
  if (spool_failure_) return;
  const auto append = [&](const Event& line) { return write_all(spool_.get(), encode(line) + '\n'); };
  SystemResult<> written;
  if (!spool_) {
    // The spool starts as a record does, so that the same reader can read it.
    written = open_nameless_file().and_then([&](UniqueFd&& file) {
      spool_ = std::move(file);
      return recorded_ > 0 ? append(*header_) : SystemResult<>{};
    });
  }
  if (written) written = append(event);
  if (!written) spool_failure_ = written.error();
  ++spooled_;
}

Result<Summary> RecordJudge::judge_again(std::vector<Span> part) const {
  if (spool_failure_)
    return fail(
        fmt::format(
            "the part cannot be judged, since neither the record nor a file in {} could keep its events: {}",
            temporary_folder().native(), spool_failure_->text()),
        "name a plain file with --record, on a disk that has room");
  Judge judge{[&](Policy& policy) { policy = policy_; }, std::move(part)};
  if (source_)
    return source_([&](const Event& event) { judge.observe(event); }).map([&] { return judge.finish(); });
  if (replay(kept_record_, 0, recorded_, judge) && replay(spool_, recorded_ > 0 ? 1 : 0, spooled_, judge))
    return judge.finish();
  return fail("the part cannot be judged, since the record was changed meanwhile",
              "keep it out of the command's way with --record");
}

Summary RecordJudge::finish() {
  if (!is_a_part(policy_.part)) return whole_.finish();
  if (window_) finder_.use_window(*window_);
  auto summary = finder_.find(policy_.part).and_then([&](std::vector<Span>&& part) {
    return judge_again(std::move(part));
  });
  if (!summary) {
    whole_.give_up_on_part(summary.error());
    summary = whole_.finish();
  } else if (!summary->phases.empty()) {
    summary->phases = phases_beside_part(whole_.finish().phases, *summary);
  }
  const auto wanted = parse_window(policy_.part.window.value_or(""));
  if (wanted && wanted->start_pointer.empty() && window_ && summary->verdict) {
    summary->window = window_;
    set_joules_per_token(*summary);
    if (warning_in(summary->metrics)) rejudge_unfinished_work(*summary, policy_);
  }
  return std::move(*summary);
}

}  // namespace gputare
