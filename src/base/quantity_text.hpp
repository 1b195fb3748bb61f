#pragma once

#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

// Quantities as people type them: any letter case, a blank before the unit or none, never negative.
Result<Seconds> parse_duration(std::string_view text);     // 90, 90s, 1.5m, 100ms, 2h
Result<Bytes> parse_bytes(std::string_view text);          // 4096, 512MiB, 2g (2 GiB), 2 GB (10^9 each)
Result<Megahertz> parse_clock(std::string_view text);      // 1410, 1410MHz, 1.41GHz
Result<Ratio> parse_percent(std::string_view text);        // 5%, 5
Result<Celsius> parse_temperature(std::string_view text);  // 45, 45C, 45°C
Result<Watts> parse_power(std::string_view text);          // 300, 300W

// Quantities as people read them: "70.0 GiB", "1410 MHz", "37%", "1.25 s", "15 min 0 s".
std::string to_text(Seconds span);
std::string to_text(Bytes size);
std::string to_text(Megahertz clock);
std::string to_text(Ratio ratio);
std::string to_text(Celsius temperature);
std::string to_text(Watts power);
std::string to_text(Joules energy);
std::string to_text(BytesPerSecond rate);  // in powers of ten

}  // namespace gputare
