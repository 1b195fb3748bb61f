#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/files.hpp"
#include "base/os/polled_attribute.hpp"
#include "base/reading.hpp"
#include "base/units.hpp"

namespace gputare::amd {

// The functions below reach the driver's files inside a `DriverCall`. `name` must be a literal: it is what a
// hung call is reported as.

SystemResult<std::string> read_bytes(const Path& file, const char* name);

/// The trimmed text of FOLDER/NAME.
SystemResult<std::string> read_text(const Path& folder, const char* name);

SystemResult<> write_line(const Path& folder, const char* name, std::string_view line);

SystemResult<std::vector<std::string>> list_names(const Path& folder, const char* name);

bool has_file(const Path& folder, const char* name);

/// The numbers N of the names that read PREFIX + N, in rising order.
std::vector<int> numbered(const std::vector<std::string>& names, std::string_view prefix = {});

/// Parses a file that holds one decimal number. Anything else is `garbled`.
Reading<std::uint64_t> parse_number(std::string_view text);

/// Whether the error means that the file's process or device has gone.
bool has_vanished(SystemError error);

/// What an error means for a reading. Use it only for files that can be read while the GPU sleeps.
Missing missing_for(SystemError error);

/// A file of a card, and whether the card had it when it was opened.
struct Attribute {
  Path file;
  const char* name = "";
  bool offered = false;
  /// The open file, if `polled` has set it.
  std::shared_ptr<PolledAttribute> kept_open;
};

/// Keeps an attribute open, because it is read again and again. Only one thread at a time may read it.
/// `trust` is as for `PolledAttribute`.
Attribute polled(Attribute attribute, Seconds trust = 500ms);

/// The folder /sys/class/drm/cardN/device. It knows what the driver's errors mean.
class Card {
 public:
  explicit Card(Path folder);

  [[nodiscard]] const Path& folder() const { return folder_; }

  /// `name` must be a literal.
  [[nodiscard]] Attribute attribute(const char* name) const;
  [[nodiscard]] Attribute hwmon_attribute(const char* name) const;

  [[nodiscard]] Reading<std::string> bytes(const Attribute& attribute) const;
  [[nodiscard]] Reading<std::string> text(const Attribute& attribute) const;

  /// Reads the file's number and divides it by `divisor`. A result outside `least` to `most` is `garbled`.
  template <class T>
  [[nodiscard]] Reading<T> quantity(const Attribute& attribute, double divisor, T least, T most) const {
    const auto raw = number(attribute);
    if (!raw) return raw.error();
    const T value{*raw / divisor};
    if (value < least || value > most) return Missing::garbled;
    return value;
  }
  [[nodiscard]] Reading<Watts> microwatts(const Attribute& attribute) const;

  /// Asking does not wake the card.
  [[nodiscard]] bool is_asleep() const { return is_asleep(power_state()); }
  [[nodiscard]] bool is_asleep(const Attribute& state) const;
  [[nodiscard]] Attribute power_state() const;
  [[nodiscard]] bool is_gone() const;
  [[nodiscard]] Missing why_missing(SystemError error) const;

 private:
  [[nodiscard]] Reading<double> number(const Attribute& attribute) const;

  Path folder_;
  Path hwmon_;
};

}  // namespace gputare::amd
