#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "record/model/event.hpp"
#include "record/model/telemetry_fields.hpp"

// What the JSON documents have in common. Only their .cpp files include this, since the library is heavy.

namespace gputare::output {

using Json = nlohmann::ordered_json;

/// Rounded to `decimals` places, and an integer where it is whole.
inline Json number(double value, int decimals = 6) {
  if (!(std::abs(value) < 0x1p53)) return value;
  const double scale = std::pow(10, decimals);
  const double rounded = value == std::floor(value) ? value : std::round(value * scale) / scale;
  return rounded == std::floor(rounded) ? Json(std::llround(rounded)) : Json(rounded);
}

/// An optional or a reading: null where it is missing.
template <class Maybe>
Json number_or_null(const Maybe& quantity, int decimals = 6) {
  return quantity ? number(to_number(*quantity), decimals) : Json{};
}

template <class T>
Json or_null(const std::optional<T>& value) {
  if (!value) return nullptr;
  if constexpr (std::is_enum_v<T>) {
    return name_of(*value);
  } else {
    return *value;
  }
}

inline Json or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

inline Json or_null(const std::optional<PciAddress>& address) {
  return address ? Json(to_text(*address)) : Json{};
}

inline Json or_null(const std::optional<Error>& error) {
  if (!error) return nullptr;
  return {{"message", error->what}, {"next_step", or_null(error->next_step)}};
}

template <class T, class Convert>
Json array_of(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

/// For a key that the object is known to lack. `object[key]` would search all of the others first.
inline Json& add_new_member(Json& object, const std::string& key, Json value = nullptr) {
  return object.get_ref<Json::object_t&>().emplace_back(key, std::move(value)).second;
}

inline Json driver_json(const DriverInfo& driver) {
  return {{"vendor", name_of(driver.vendor)},
          {"installed", driver.installed},
          {"version", or_null(driver.version)},
          {"error", or_null(driver.error)},
          {"unbound_gpus", driver.unbound_gpus}};
}

inline Json blocker_json(const Blocker& blocker) {
  Json json{
      {"gpu", or_null(blocker.gpu)}, {"message", blocker.message}, {"next_step", or_null(blocker.next_step)}};
  if (blocker.node) json["node"] = *blocker.node;
  if (blocker.age) json["age_seconds"] = number_or_null(blocker.age, 2);
  return json;
}

/// Adds every profiling counter to a GPU's object, null where it was not read, and where they came from.
inline void add_profile(Json& gpu, const std::optional<Profiled>& profile) {
  for (const TelemetryField& field : profiling_fields) {
    const auto value = profile ? field.get(profile->values) : Missing::not_read;
    gpu[std::string{field.key}] = value ? number(*value, 4) : Json();
    if (profile && !value) gpu["missing"][std::string{field.key}] = name_of(value.error());
  }
  gpu["profiling"] =
      profile ? Json{{"source", or_null(profile->opened.source)}, {"error", or_null(profile->opened.error)}}
              : Json();
}

/// With the schema first, and a newline last.
inline std::string document(const Json& members) {
  Json whole{{"schema", 1}};
  whole.update(members);
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gputare::output
