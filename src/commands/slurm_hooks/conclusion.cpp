#include "commands/slurm_hooks/conclusion.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "output/json.hpp"
#include "record/model/outcome.hpp"

namespace gputare::hooks {
namespace {

std::vector<std::string> names_of(const std::set<HookCondition>& conditions) {
  std::vector<std::string> words;
  words.reserve(conditions.size());
  for (const auto condition : conditions) words.emplace_back(name_of(condition));
  return words;
}

std::string last_words(const Conclusion& conclusion) {
  const auto& outcome = conclusion.outcome;
  const auto took = to_text(conclusion.duration);
  if (outcome.conditions().empty())
    return fmt::format("ok after {}{}", took, outcome.place.empty() ? "" : ", on " + outcome.place);
  return fmt::format("{} after {}; {}", join(names_of(outcome.conditions()), ", "), took,
                     conclusion.drains_for.empty()
                         ? "the node stays in service"
                         : "failing, as drain-on has " + join(names_of(conclusion.drains_for), ", "));
}

output::Json notice_json(const Notice& notice) {
  return {{"condition", output::or_null(notice.condition)},
          {"gpus", notice.gpus},
          {"message", notice.message()},
          {"next_step", output::or_null(notice.text.next_step)}};
}

}  // namespace

int Conclusion::exit_code() const {
  if (drains_for.empty()) return exit_code::ok;
  switch (*drains_for.begin()) {
    case HookCondition::restore_failed: return exit_code::restore_failed;
    case HookCondition::timeout: return exit_code::time_limit;
    case HookCondition::error: return exit_code::error;
    default: return exit_code::not_ready;
  }
}

std::vector<LogLine> conclusion_lines(const Conclusion& conclusion) {
  const auto& outcome = conclusion.outcome;
  std::vector<LogLine> lines;
  const auto opening = fmt::format("{}{}", conclusion.hook ? name_of(*conclusion.hook) : "slurm",
                                   conclusion.job_id ? " of job " + *conclusion.job_id : "");
  const auto add = [&](const std::string& text, bool is_warning) {
    lines.push_back({printable(fmt::format("{}: {}", opening, text)), is_warning});
  };
  for (const auto& notice : outcome.notices)
    add(fmt::format("{}{}{}", notice.condition ? fmt::format("{}: ", name_of(*notice.condition)) : "",
                    notice.message(),
                    notice.text.next_step.empty() ? "" : "; next: " + notice.text.next_step),
        notice.condition.has_value());
  if (!lines.empty() || !outcome.gpus.empty()) add(last_words(conclusion), !outcome.conditions().empty());
  return lines;
}

std::string conclusion_json(const Conclusion& conclusion) {
  const auto& outcome = conclusion.outcome;
  const auto conditions = names_of(outcome.conditions());
  return output::document({{"hook", output::or_null(conclusion.hook)},
                           {"job_id", output::or_null(conclusion.job_id)},
                           {"result", conditions.empty() ? "ok" : conditions.front()},
                           {"conditions", conditions},
                           {"drain", !conclusion.drains_for.empty()},
                           {"exit_code", conclusion.exit_code()},
                           {"duration_seconds", output::number(conclusion.duration.count(), 3)},
                           {"gpus", outcome.gpus},
                           {"findings", output::array_of(outcome.notices, notice_json)}});
}

}  // namespace gputare::hooks
