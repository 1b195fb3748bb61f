#pragma once

#include <compare>

namespace gputare {

/// A number with its unit. Drivers convert once, where they read.
template <class Tag>
struct Quantity {
  double value;

  auto operator<=>(const Quantity&) const = default;
  // From <=> alone, g++ makes several branches of each comparison, and the judge compares for every sample.
  friend constexpr bool operator<(Quantity a, Quantity b) { return a.value < b.value; }
  friend constexpr bool operator<=(Quantity a, Quantity b) { return a.value <= b.value; }
  friend constexpr bool operator>(Quantity a, Quantity b) { return a.value > b.value; }
  friend constexpr bool operator>=(Quantity a, Quantity b) { return a.value >= b.value; }

  constexpr Quantity& operator+=(Quantity other) {
    value += other.value;
    return *this;
  }
  friend constexpr Quantity operator+(Quantity a, Quantity b) { return {a.value + b.value}; }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return {a.value - b.value}; }
  friend constexpr Quantity operator*(Quantity a, double factor) { return {a.value * factor}; }
  friend constexpr double operator/(Quantity a, Quantity b) { return a.value / b.value; }
};

using Bytes = Quantity<struct BytesTag>;  // exact up to 8 PiB
using BytesPerSecond = Quantity<struct BytesPerSecondTag>;
using Celsius = Quantity<struct CelsiusTag>;
using Count = Quantity<struct CountTag>;
using Joules = Quantity<struct JoulesTag>;
using Megahertz = Quantity<struct MegahertzTag>;
using Ratio = Quantity<struct RatioTag>;  // 1 is 100%
using Watts = Quantity<struct WattsTag>;

constexpr Bytes mebibytes(double count) { return {count * 1024 * 1024}; }
constexpr Bytes gibibytes(double count) { return mebibytes(count * 1024); }
constexpr Ratio percent(double count) { return {count / 100}; }

}  // namespace gputare
