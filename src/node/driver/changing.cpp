#include "node/driver/changing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/quantity_text.hpp"

namespace gputare {
namespace {

thread_local int this_threads_token = -1;

}  // namespace

ChangeUnderWay::ChangeUnderWay(UniqueFd token) : token_(std::move(token)) {
  this_threads_token = token_.get();
}

ChangeUnderWay::~ChangeUnderWay() { this_threads_token = -1; }

int ChangeUnderWay::token() { return this_threads_token; }

tl::unexpected<ChangeFailure> refuse(Error error) {
  return tl::make_unexpected(ChangeFailure{std::move(error)});
}

tl::unexpected<ChangeFailure> refuse(std::string what, std::string next_step) {
  return refuse(Error{std::move(what), std::move(next_step)});
}

tl::unexpected<ChangeFailure> deny(std::string what, std::string next_step) {
  return tl::make_unexpected(ChangeFailure{.error = {std::move(what), std::move(next_step)}, .denied = true});
}

ChangeResult<Megahertz> within(Megahertz wanted, Megahertz lowest, Megahertz highest, std::string_view kind) {
  const Megahertz whole{std::round(wanted.value)};
  if (whole >= lowest && whole <= highest) return whole;
  if (lowest == highest)
    return refuse(fmt::format("{} is not its only {}, {}", to_text(wanted), kind, to_text(highest)),
                  fmt::format("choose that {}", kind));
  return refuse(fmt::format("{} is outside its {} range of {:.0f} to {}", to_text(wanted), kind, lowest.value,
                            to_text(highest)),
                fmt::format("choose a {} in that range", kind));
}

ChangeResult<Watts> within(Watts wanted, Watts lowest, Watts highest) {
  const Watts whole{std::round(wanted.value)};
  if (whole >= lowest && whole <= highest) return whole;
  if (wanted >= lowest && wanted <= highest) return wanted;
  return refuse(fmt::format("{:g} W is outside its power limit's range of {:g} to {:g} W", wanted.value,
                            lowest.value, highest.value),
                "choose a limit in that range");
}

ChangeResult<Megahertz> nearest_step(Megahertz wanted, std::span<const Megahertz> steps,
                                     std::string_view kind) {
  return within(wanted, steps.front(), steps.back(), kind).map([&](Megahertz /*whole*/) {
    // Of two steps that are equally near this takes the lower, which the GPU is more likely to hold.
    return std::ranges::min(steps, {}, [&](Megahertz step) { return std::abs((step - wanted).value); });
  });
}

void add_restore_failure(ChangeResult<>& outcome, ChangeFailure failure, const std::string& mend) {
  failure.error.next_step = mend;
  if (!outcome) {
    const ChangeFailure& before = outcome.error();
    if (before.error.what != failure.error.what)
      failure.error.what = before.error.what + "; " + failure.error.what;
    failure.error.next_step = before.error.next_step + "; " + mend;
    failure.changed = failure.changed || before.changed;
    failure.denied = failure.denied || before.denied;
  }
  outcome = tl::make_unexpected(std::move(failure));
}

}  // namespace gputare
