#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>

#include "base/reading.hpp"
#include "base/units.hpp"
#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/nvml_functions.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

/// Remembers whether a GPU offers one reading, so that what it lacks is asked for only once.
class Support {
 public:
  [[nodiscard]] bool is_lacking() const { return state_ == State::lacking; }

  /// Takes note of an answer, and returns why it holds no value, if it does not.
  std::optional<Missing> note(nvml::Return code) {
    if (code == nvml::success) {
      state_ = State::offered;
      return std::nullopt;
    }
    const Missing why = why_missing(code);
    if (why != Missing::not_supported) return why;
    // "Not supported" excuses a reading from the gate and the verdict. A reading that has worked before is
    // not excused.
    if (state_ == State::offered) return Missing::failed;
    state_ = State::lacking;
    return why;
  }

 private:
  enum class State { untried, offered, lacking };
  State state_ = State::untried;
};

/// The handle of a GPU or of a MIG instance, and what it has answered so far.
class Gpu {
 public:
  Gpu(const nvml::Functions& api, nvml::Handle handle) : api_(&api), handle_(handle) {}

  [[nodiscard]] const nvml::Functions& api() const { return *api_; }
  [[nodiscard]] nvml::Handle handle() const { return handle_; }
  /// Asks for a new handle. The old one stays if the driver gives no new one.
  void renew_handle(const std::string& uuid) {
    nvml::Handle renewed = nullptr;
    if (api_->handle_by_uuid(uuid.c_str(), &renewed) == nvml::success) handle_ = renewed;
  }
  /// How many queries have returned NVML's "unknown error", 999.
  [[nodiscard]] std::uint64_t unknown_errors() const { return unknown_errors_; }

  /// `variant` tells apart the readings that one function gives, such as the clocks.
  template <class... Arguments>
  Support& support(const Function<Arguments...>& function, unsigned variant = 0) {
    return support_[{&function, variant}];
  }

  /// Calls `function(handle, selectors..., &result)`, and returns the result.
  template <class... Arguments, class... Selectors>
  auto read(const Function<Arguments...>& function, Selectors... selectors) {
    using Last = std::tuple_element_t<sizeof...(Arguments) - 1, std::tuple<Arguments...>>;
    std::remove_pointer_t<Last> result{};
    return query(support(function, (0U + ... + selectors)), result,
                 [&] { return function(handle_, selectors..., &result); });
  }

  /// Calls a function with a structure that also carries input, such as a version.
  template <class Structure>
  Reading<Structure> fill(const Function<nvml::Handle, Structure*>& function, Structure structure,
                          unsigned variant = 0) {
    return query(support(function, variant), structure, [&] { return function(handle_, &structure); });
  }

  /// Returns the first of a function's two results: a mode, without its pending value, or a load, without its
  /// period.
  Reading<unsigned> read_current(const Function<nvml::Handle, unsigned*, unsigned*>& function) {
    unsigned current = 0;
    unsigned pending = 0;
    return query(support(function), current, [&] { return function(handle_, &current, &pending); });
  }

  /// Makes a call of any other shape, which fills `result`.
  template <class T, class Call>
  Reading<T> query(Support& known, const T& result, const Call& call) {
    if (known.is_lacking()) return Missing::not_supported;
    const nvml::Return code = call();
    if (code == nvml::unknown_error) ++unknown_errors_;
    if (const auto why = known.note(code)) return *why;
    return result;
  }

 private:
  const nvml::Functions* api_;
  nvml::Handle handle_;
  std::map<std::pair<const void*, unsigned>, Support> support_;
  std::uint64_t unknown_errors_ = 0;
};

/// Converts NVML's `number` to a quantity by dividing it by `per_unit`. A result above `most` is `garbled`.
template <class Unit, class Number>
Reading<Unit> in_unit(const Reading<Number>& number, double per_unit, double most) {
  if (!number) return number.error();
  const double value = static_cast<double>(*number) / per_unit;
  if (value >= 0 && value <= most) return Unit{value};
  return Missing::garbled;
}

inline Reading<Megahertz> in_megahertz(const Reading<unsigned>& clock) {
  return in_unit<Megahertz>(clock, 1, 100'000);
}

template <class Number>
Reading<Watts> from_milliwatts(const Reading<Number>& power) {
  return in_unit<Watts>(power, 1e3, 100'000);
}

template <class Number>
Reading<Bytes> in_bytes(const Reading<Number>& size) {
  return in_unit<Bytes>(size, 1, 0x1p50);
}

inline Reading<Ratio> from_percent(const Reading<unsigned>& share) { return in_unit<Ratio>(share, 100, 1); }

/// One member of a structure that may be missing.
template <class Structure, class Member>
Reading<Member> member_of(const Reading<Structure>& structure, Member Structure::* member) {
  if (!structure) return structure.error();
  return (*structure).*member;
}

inline Reading<double> number_in(const nvml::FieldValue& field) {
  switch (field.valueType) {
    case nvml::double_type: return field.value.dVal;
    case nvml::unsigned_type: return static_cast<double>(field.value.uiVal);
    case nvml::unsigned_long_type: return static_cast<double>(field.value.ulVal);
    case nvml::unsigned_long_long_type: return static_cast<double>(field.value.ullVal);
    case nvml::long_long_type: return static_cast<double>(field.value.sllVal);
    case nvml::int_type: return static_cast<double>(field.value.siVal);
    case nvml::unsigned_short_type: return static_cast<double>(field.value.usVal);
    default: return Missing::garbled;
  }
}

/// The call succeeds even if every field fails, so each field has a code of its own.
inline nvml::Return code_of(const nvml::FieldValue& field) {
  // A driver answers "invalid argument" to an id that is newer than itself.
  return field.nvmlReturn == nvml::invalid_argument ? nvml::not_supported : field.nvmlReturn;
}

}  // namespace gputare::nvidia
