#include "node/driver/amd/throttling.hpp"

#include <algorithm>

namespace gputare::amd {
namespace {

constexpr std::uint64_t bit_range(unsigned first, unsigned last) {
  return (std::uint64_t{2} << last) - (std::uint64_t{1} << first);
}

constexpr std::uint64_t power_or_current_bits = bit_range(0, 7) | bit_range(16, 23) | bit_range(56, 57);
constexpr std::uint64_t heat_bits = bit_range(32, 43);
constexpr std::uint64_t hotspot_bit = bit_range(36, 36);
constexpr std::uint64_t regulator_alarm_bits = bit_range(44, 45);
// PROCHOT is a pin by which the board slows the chip, as NVIDIA's power brake is.
constexpr std::uint64_t prochot_bits = bit_range(46, 47);

constexpr Celsius assumed_critical{100};
constexpr Celsius near_critical{10};

constexpr Seconds tick = 1ms;
// A counter that falls has wrapped only if that explains it with a gain of under ten minutes.
constexpr std::uint64_t most_ticks_across_a_wrap = 600'000;

Reading<std::uint64_t> gain(const RawCounter& before, const RawCounter& now) {
  const std::uint64_t ticks = (now.value - before.value) & now.mask;
  if (now.value < before.value && ticks > most_ticks_across_a_wrap) return Missing::counter_reset;
  return ticks;
}

}  // namespace

ThrottleReasons reasons_from_bits(std::uint64_t bits, const Reading<Celsius>& hotspot,
                                  const Reading<Celsius>& critical) {
  // RDNA3 and RDNA4 set the hotspot bit almost always, even idle at 37 °C.
  if (hotspot && *hotspot < critical.value_or(assumed_critical) - near_critical) bits &= ~hotspot_bit;

  ThrottleReasons reasons{0};
  if ((bits & power_or_current_bits) != 0) reasons.bits |= ThrottleReasons::power_cap;
  if ((bits & heat_bits) != 0) reasons.bits |= ThrottleReasons::software_thermal;
  if ((bits & regulator_alarm_bits) != 0) reasons.bits |= ThrottleReasons::hardware_thermal;
  if ((bits & prochot_bits) != 0) reasons.bits |= ThrottleReasons::power_brake;
  return reasons;
}

Reading<std::uint64_t> ResidencyTracker::Total::advance(const Residencies::Group& now) {
  std::optional<std::uint64_t> highest;
  Reading<std::uint64_t> gained = Missing::not_read;
  for (std::size_t limit = 0; limit < now.size(); ++limit) {
    if (!now.at(limit)) continue;
    highest = std::max(highest.value_or(0), now.at(limit)->value);
    if (!previous_.at(limit) || gained.is(Missing::counter_reset)) continue;
    // Limits overlap, so the longest is taken and not their sum.
    const auto ticks = gain(*previous_.at(limit), *now.at(limit));
    if (!ticks || !gained || *ticks > *gained) gained = ticks;
  }
  previous_ = now;
  ticks_ = gained ? ticks_.value_or(0) + *gained : highest;
  if (!highest) return Missing::not_supported;
  return gained;
}

Reading<Seconds> ResidencyTracker::Total::time() const {
  if (!ticks_) return Missing::not_supported;
  return tick * static_cast<double>(*ticks_);
}

Throttling ResidencyTracker::update(const Residencies& now) {
  const auto elapsed = all_.advance({now.ticks});
  const std::array gains{std::pair{power_.advance(now.power), ThrottleReasons::power_cap},
                         std::pair{heat_.advance(now.heat), ThrottleReasons::software_thermal},
                         std::pair{prochot_.advance(now.prochot), ThrottleReasons::power_brake}};

  Throttling throttling;
  // Without the count of all ticks, as on an APU, the length of a tick is not known.
  if (now.ticks) throttling = {Missing::not_supported, power_.time(), heat_.time(), prochot_.time()};

  for (const auto& [gained, bit] : gains) {
    if (gained.is(Missing::not_supported)) continue;
    if (!gained) {
      throttling.reasons = gained.error();
      return throttling;
    }
    const std::uint64_t so_far = throttling.reasons ? throttling.reasons->bits : 0;
    // A GPU at its full clock also touches the power limit for a tick now and then.
    const std::uint64_t least = bit == ThrottleReasons::power_cap && elapsed ? *elapsed / 10 : 0;
    throttling.reasons = ThrottleReasons{so_far | (*gained > least ? bit : 0)};
  }
  if (throttling.reasons && elapsed.is(Missing::counter_reset)) throttling.reasons = Missing::counter_reset;
  if (throttling.reasons && elapsed && *elapsed == 0) throttling.reasons = Missing::stale;
  return throttling;
}

}  // namespace gputare::amd
