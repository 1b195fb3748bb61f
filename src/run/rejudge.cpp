#include "run/rejudge.hpp"

#include "figures/result_files.hpp"
#include "record/reader.hpp"
#include "verdict/judge.hpp"

namespace gputare {

Result<Summary> judge_record(const Path& record, const std::function<void(Policy&)>& amend,
                             const OnEvent& on_event) {
  Judge judge{amend};
  return read_record(record,
                     [&](const Event& event) {
                       judge.observe(event);
                       if (on_event) on_event(event);
                     })
      .map([&] {
        Summary summary = judge.finish();
        summary.record = record;
        return summary;
      });
}

Result<Summary> judge_record(const Path& record, const Flags& flags, ResultFiles /*files*/,
                             const OnEvent& on_event) {
  Options options;
  Result<> amended;
  auto summary = judge_record(
      record,
      [&](Policy& policy) {
        options = {.policy = policy};
        amended = apply_user_layers(flags, options);
        policy = options.policy;
      },
      on_event);
  if (summary && !amended) return fail(amended.error());
  if (summary) prefer_higher(summary->figures, options.figures.higher_is_better);
  return summary;
}

}  // namespace gputare
