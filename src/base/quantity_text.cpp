#include "base/quantity_text.hpp"

#include <fmt/format.h>

#include <cctype>
#include <cmath>
#include <initializer_list>

#include "base/text.hpp"

namespace gputare {
namespace {

struct Unit {
  std::string_view spellings;  // lower case, between bars
  double factor;
};

struct Kind {
  std::string_view name;
  std::string_view examples;
  double largest;
};

template <class T>
Result<T> parse(std::string_view typed, const Kind& kind, std::initializer_list<Unit> units) {
  const std::string text = lower_case(trim(typed));
  const auto refuse = [&](std::string_view why) {
    return fail(fmt::format("'{}' is {} {}", printable(typed), why, kind.name),
                fmt::format("write it like {}", kind.examples));
  };
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc{} || !std::isfinite(number) || std::signbit(number)) return refuse("not");
  const auto suffix = trim({rest, end});
  for (const auto& unit : units) {
    for (const auto spelling : split(unit.spellings, '|')) {
      if (spelling != suffix) continue;
      // Rounding drops the binary noise of products such as 1.41 x 1000.
      const double value = std::round(number * unit.factor * 1e6) / 1e6;
      if (value > kind.largest) return refuse("too large for");
      return T{value};
    }
  }
  return refuse("not");
}

}  // namespace

Result<Seconds> parse_duration(std::string_view text) {
  constexpr Kind duration{"a duration", "90s, 1.5m or 100ms", 1e9};
  text = trim(text);
  // 1h30m, 1m30s
  const auto unit = text.find_first_of("dhmDHM");
  if (unit != std::string_view::npos && text.find_first_of("0123456789", unit) == unit + 1 &&
      text.size() < 32 && std::isalpha(static_cast<unsigned char>(text.back())) != 0) {
    const auto [larger, smaller] =
        std::pair{parse_duration(text.substr(0, unit + 1)), parse_duration(text.substr(unit + 1))};
    if (larger && smaller && (*larger + *smaller).count() <= duration.largest) return *larger + *smaller;
  }
  return parse<Seconds>(text, duration,
                        {{"|s|sec|secs|second|seconds", 1},
                         {"ms", 1e-3},
                         {"us", 1e-6},
                         {"m|min|mins|minute|minutes", 60},
                         {"h|hour|hours", 3600},
                         {"d|day|days", 86400}});
}

Result<Bytes> parse_bytes(std::string_view text) {
  return parse<Bytes>(text, {"a size", "512MiB, 2g or 2GB", 0x1p53},
                      {{"|b", 1},
                       {"k|ki|kib", 0x1p10},
                       {"m|mi|mib", 0x1p20},
                       {"g|gi|gib", 0x1p30},
                       {"t|ti|tib", 0x1p40},
                       {"kb", 1e3},
                       {"mb", 1e6},
                       {"gb", 1e9},
                       {"tb", 1e12}})
      .map([](Bytes size) { return Bytes{std::round(size.value)}; });
}

Result<Megahertz> parse_clock(std::string_view text) {
  return parse<Megahertz>(text, {"a clock", "1410, 1410MHz or 1.41GHz", 1e6}, {{"|mhz", 1}, {"ghz", 1e3}});
}

Result<Ratio> parse_percent(std::string_view text) {
  return parse<Ratio>(text, {"a percentage", "5%", 1}, {{"|%", 0.01}});
}

Result<Celsius> parse_temperature(std::string_view text) {
  return parse<Celsius>(text, {"a temperature", "45 or 45C", 200}, {{"|c|°c|°", 1}});
}

Result<Watts> parse_power(std::string_view text) {
  return parse<Watts>(text, {"a power", "300 or 300W", 1e6}, {{"|w", 1}, {"kw", 1e3}});
}

std::string to_text(Seconds span) {
  const double seconds = span.count();
  const auto whole = std::llround(seconds);
  if (whole >= 3600) return fmt::format("{} h {} min", whole / 3600, whole % 3600 / 60);
  if (whole >= 120) return fmt::format("{} min {} s", whole / 60, whole % 60);
  return fmt::format("{:.{}f} s", seconds, seconds < 10 ? 2 : 1);
}

std::string to_text(Bytes size) {
  const double magnitude = std::abs(size.value);
  if (magnitude >= gibibytes(10).value) return fmt::format("{:.1f} GiB", size / gibibytes(1));
  if (magnitude >= mebibytes(1).value || magnitude == 0)
    return fmt::format("{:.0f} MiB", size / mebibytes(1));
  if (magnitude >= 1024) return fmt::format("{:.0f} KiB", size.value / 1024);
  return fmt::format("{:.0f} B", size.value);
}

std::string to_text(Megahertz clock) { return fmt::format("{:.0f} MHz", clock.value); }

std::string to_text(Ratio ratio) {
  const double value = ratio.value * 100;
  const bool needs_decimal = value < 10 && std::abs(value - std::round(value)) >= 0.05;
  return fmt::format("{:.{}f}%", value, needs_decimal ? 1 : 0);
}

std::string to_text(Celsius temperature) { return fmt::format("{:.0f} °C", temperature.value); }

std::string to_text(Watts power) { return fmt::format("{:.{}f} W", power.value, power.value < 10 ? 1 : 0); }

std::string to_text(BytesPerSecond rate) {
  return rate.value < 1e9 ? fmt::format("{:.0f} MB/s", rate.value / 1e6)
                          : fmt::format("{:.1f} GB/s", rate.value / 1e9);
}

std::string to_text(Joules energy) {
  if (energy.value >= 1e7) return fmt::format("{:.1f} MJ", energy.value / 1e6);
  if (energy.value >= 1e4) return fmt::format("{:.1f} kJ", energy.value / 1e3);
  return fmt::format("{:.{}f} J", energy.value, energy.value < 10 ? 1 : 0);
}

}  // namespace gputare
