#include "output/json.hpp"

#include <cmath>

#include "record/codec/json_writer.hpp"

namespace gputare::output {
namespace {

/// The place just past the string that starts at `quote`.
std::size_t end_of_string(std::string_view text, std::size_t quote) {
  std::size_t at = quote + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2U : 1U;
  return at + 1;
}

}  // namespace

Json::Json(std::initializer_list<Member> members) : text_("{}") {
  std::size_t size = text_.size();
  for (const auto& [key, value] : members) size += key.size() + value.text_.size() + 4;
  text_.reserve(size);
  for (const auto& [key, value] : members) add(key, value);
}

Json::Json(std::string_view text) {
  text_.clear();
  json::append_text(text_, text);
}

Json::Json(double number) {
  if (!std::isfinite(number)) return;
  text_.clear();
  json::append_number(text_, number);
  // A reader that tells integers from fractions should get the same type whatever the value is.
  if (text_.find_first_of(".e") == std::string::npos) text_ += ".0";
}

Json Json::from_text(std::string text) {
  Json json;
  json.text_ = std::move(text);
  return json;
}

void Json::insert(std::string_view element) {
  const char closing = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(element).push_back(closing);
}

Json& Json::add(std::string_view key, const Json& value) {
  text_.back() = ',';
  if (text_.size() == 2) text_.pop_back();
  json::append_text(text_, key);
  ((text_ += ':') += value.text_) += '}';
  return *this;
}

Json& Json::add(const Json& members) {
  if (members.text_.size() > 2) insert(std::string_view{members.text_}.substr(1, members.text_.size() - 2));
  return *this;
}

void Json::push_back(const Json& item) { insert(item.text_); }

std::string Json::indented() const {
  std::string lines;
  // Memory that is never touched costs nothing, and growing would copy a large summary again and again.
  lines.reserve(2 * text_.size());
  std::size_t depth = 0;
  const auto new_line = [&] { (lines += '\n').append(2 * depth, ' '); };
  for (std::size_t at = 0; at < text_.size();) {
    const char c = text_[at];
    const bool opens = c == '{' || c == '[';
    const bool is_empty = opens && (text_[at + 1] == '}' || text_[at + 1] == ']');
    const std::size_t end = c == '"' ? end_of_string(text_, at) : at + (is_empty ? 2 : 1);
    if (c == '}' || c == ']') {
      --depth;
      new_line();
    }
    if (end > at + 1) {
      lines.append(text_, at, end - at);
    } else if (c != ' ' && c != '\n') {
      lines += c;
    }
    if (c == ':') lines += ' ';
    if (opens && !is_empty) ++depth;
    if (c == ',' || (opens && !is_empty)) new_line();
    at = end;
  }
  lines += '\n';
  return lines;
}

std::string document(const Json& members) { return Json{{"schema", 1}}.add(members).indented(); }

Json number(double value, int decimals) {
  if (!(std::abs(value) < 0x1p53)) return value;
  double scale = 1;
  for (int place = 0; place < decimals; ++place) scale *= 10;
  const double rounded = value == std::floor(value) ? value : std::round(value * scale) / scale;
  return rounded == std::floor(rounded) ? Json(std::llround(rounded)) : Json(rounded);
}

Json or_null(const std::string& text) { return text.empty() ? Json{} : Json(text); }

Json or_null(const std::optional<PciAddress>& address) { return address ? Json(to_text(*address)) : Json{}; }

Json or_null(const std::optional<Error>& error) {
  if (!error) return nullptr;
  return {{"message", error->what}, {"next_step", or_null(error->next_step)}};
}

Json driver_json(const DriverInfo& driver) {
  return {{"vendor", name_of(driver.vendor)},
          {"installed", driver.installed},
          {"version", or_null(driver.version)},
          {"error", or_null(driver.error)},
          {"unbound_gpus", driver.unbound_gpus}};
}

Json labels_json(const Labels& labels) {
  Json json = Json::object();
  for (const auto& [key, value] : labels) json.add(key, value);
  return json;
}

Json blocker_json(const Blocker& blocker) {
  Json json{
      {"gpu", or_null(blocker.gpu)}, {"message", blocker.message}, {"next_step", or_null(blocker.next_step)}};
  if (blocker.node) json.add("node", *blocker.node);
  if (blocker.age) json.add("age_seconds", number_or_null(blocker.age, 2));
  return json;
}

void add_profile(Json& gpu, Json& missing, const std::optional<Profiled>& profile) {
  for (const TelemetryField& field : profiling_fields) {
    const auto value = profile ? field.get(profile->values) : Missing::not_read;
    gpu.add(field.key, value ? number(*value, 4) : Json());
    if (profile && !value) missing.add(field.key, name_of(value.error()));
  }
  gpu.add("profiling", profile ? Json{{"source", or_null(profile->opened.source)},
                                      {"error", or_null(profile->opened.error)}}
                               : Json());
}

}  // namespace gputare::output
