#include "judge/metrics/per_token.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

constexpr std::string_view per_token_name = "joules_per_token";
constexpr double least_share_judged = 0.95;

Result<double> energy_over(double tokens, const WindowRead& window, const Summary& summary) {
  if (!summary.energy.amount)
    return fail("the energy is unknown: " + summary.energy.remark.value_or("no GPU was judged"));
  if (!summary.delegated.empty())
    return fail("other tasks watched some of the GPUs", "give gputare report the records of all the tasks");
  const Seconds measured = window.to.value_or(0s) - window.from.value_or(0s);
  const Seconds judged = summary.duration.value_or(0s);
  if (judged + uncertainty_of(window.basis) < measured * least_share_judged)
    return fail(fmt::format("the tokens are those of {}, but only {} of that was judged", to_text(measured),
                            to_text(judged)),
                "give --window without --phase, --from and --to");
  const double joules = summary.energy.amount->value / tokens;
  if (tokens <= 0 || !std::isfinite(joules)) return fail("no token was generated", "see the server's log");
  return joules;
}

}  // namespace

void set_joules_per_token(Summary& summary) {
  if (!summary.window || !summary.window->output_tokens) return;
  // The count of tokens brings along what is known of failed requests.
  Metric metric = *summary.window->output_tokens;
  if (metric.value) {
    const auto joules = energy_over(*metric.value, *summary.window, summary);
    metric.value = joules ? std::optional{*joules} : std::nullopt;
    if (!metric.error) metric.error = error_of(joules);
  }
  metric.name = per_token_name;
  metric.unit = "J/token";
  metric.better = Better::lower;
  metric.grounds = Grounds::wording;

  std::erase_if(summary.metrics, [](const Metric& earlier) { return earlier.name == per_token_name; });
  summary.metrics.insert(summary.metrics.begin(), std::move(metric));
}

}  // namespace gputare
