// Durations, sizes, clocks and the like, as typed in flags and config files.

#include <fmt/format.h>

#include <cmath>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "fuzz/target.hpp"

namespace gputare::fuzz {
namespace {

double plain_number(Seconds span) { return span.count(); }
double plain_number(auto quantity) { return quantity.value; }

/// `unit` names `size` of the quantity's own unit.
template <class T>
void check_quantity(Result<T> (*parse)(std::string_view), std::string_view text, double largest,
                    std::string_view unit, double size = 1) {
  const auto parsed = parse(text);
  require(parse(" " + lower_case(text) + "\r\n").has_value() == parsed.has_value(),
          "letter case and blanks around it do not matter");
  if (!parsed) {
    require_helpful(parsed.error());
    return;
  }
  const double value = plain_number(*parsed);
  require(!std::signbit(value) && value <= largest, "a quantity is from zero to its limit");
  require(text.find_first_of("0123456789") != std::string_view::npos, "no number comes from no digits");
  const auto again = parse(fmt::format("{}{}", value / size, unit));
  require(again && std::abs(plain_number(*again) - value) <= 1e-6 + (value * 1e-15), "it can be typed again");
  require_printable(to_text(*parsed));
}

void check_quantities(std::string_view text) {
  check_quantity(parse_duration, text, 1e9, "s");
  check_quantity(parse_bytes, text, 0x1p53, "B");
  check_quantity(parse_clock, text, 1e6, "MHz");
  check_quantity(parse_percent, text, 1, "%", 0.01);
  check_quantity(parse_temperature, text, 200, "°C");
  check_quantity(parse_power, text, 1e6, "W");
  require(printable(printable(text)) == printable(text), "what is printable stays as it is");
}

Texts quantity_seeds() {
  return {"90", "1.5m", "100ms", "1h30m", "2d 12h", "512MiB", "2 GB", "1.41GHz", "5%", "45°C", "0.3kW"};
}

const Registration quantities{[] {
  return Target{"quantities",
                check_quantities,
                quantity_seeds,
                {"us", "s", "min", "hours", "d", "ki", "TB", "MHz", "%", "°", "w", " ", "e", "-", "."}};
}};

}  // namespace
}  // namespace gputare::fuzz
