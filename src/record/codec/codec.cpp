#include "record/codec/codec.hpp"

#include "base/json_limits.hpp"
#include "base/overloaded.hpp"
#include "base/quantity_text.hpp"
#include "record/codec/json_reader.hpp"
#include "record/codec/json_writer.hpp"
#include "record/codec/sample_line.hpp"

namespace gputare {
namespace {

using json::Json;
using json::Malformed;

template <class Read>
auto decode(std::string_view text, Read read) -> Result<decltype(read(Json{}))> {
  if (const auto fits = check_json_limits(text); !fits) return fail(fits.error());
  const Json object = Json::parse(text, nullptr, false);
  if (!object.is_object()) return fail("it is not a JSON object");
  try {
    return read(object);
  } catch (const Malformed& cause) {
    return fail(cause.what());
  }
}

template <class T>
T member(const Json& object, std::string_view key) {
  T value{};
  json::Reader{object}(key, value);
  return value;
}

void refuse_newer(const Json& object, int current) {
  if (const int format = member<int>(object, "format"); format > current)
    throw Malformed{fmt::format("it has format {}, and this gputare reads up to format {}", format, current)};
}

template <class... Bodies>
std::string_view tag_of(const std::variant<Bodies...>& body) {
  return std::visit([](const auto& alternative) { return alternative.tag; }, body);
}

template <class... Bodies>
void write_body(json::Writer& writer, const std::variant<Bodies...>& body) {
  std::visit([&](const auto& alternative) { writer.all(alternative); }, body);
}

template <class... Bodies>
bool read_tagged(const Json& object, std::string_view tag, std::variant<Bodies...>& body) {
  return ((tag == Bodies::tag && (json::read(object, body.template emplace<Bodies>()), true)) || ...);
}

/// Earlier releases recorded a setting only as text for people, such as "700 W".
void add_missing_number(Setting& setting) {
  if (setting.power || setting.clock) return;
  if (setting.name == power_limit_setting || setting.name == enforced_power_limit_setting) {
    if (const auto power = parse_power(setting.value)) setting.power = *power;
  } else if (setting.name == application_clock_setting) {
    if (const auto clock = parse_clock(setting.value)) setting.clock = *clock;
  }
}

std::optional<Event> read_event(const Json& object) {
  const auto tag = member<std::string>(object, "event");
  if (tag == RunStarted::tag) refuse_newer(object, RunStarted::current_format);
  Event event;
  if (!read_tagged(object, tag, event.body)) return std::nullopt;
  event.time = member<Time>(object, "time_us");
  if (object.contains("node")) event.node = member<std::string>(object, "node");
  if (auto* const read = std::get_if<SettingsRead>(&event.body))
    for (Setting& setting : read->settings) add_missing_number(setting);
  return event;
}

}  // namespace

std::string encode(const Event& event) {
  return json::line_of([&](json::Writer& writer) {
    writer("event", tag_of(event.body));
    writer("time_us", event.time);
    writer.unless_empty("node", event.node);
    write_body(writer, event.body);
  });
}

std::string encode(const Message& message) {
  return std::visit(Overloaded{[](const Event& event) { return encode(event); },
                               [](const auto& other) { return json::to_line(other); }},
                    message);
}

std::string encode(const Request& request) {
  return json::line_of([&](json::Writer& writer) {
    writer("request", tag_of(request.body));
    writer("id", request.id);
    write_body(writer, request.body);
  });
}

std::string encode(const JournalEntry& entry) { return json::to_line(entry); }

std::string encode(const Ticket& ticket) { return json::to_line(ticket); }

Result<Ticket> decode_ticket(std::string_view line) { return decode(line, json::read_new<Ticket>); }

std::string encode(const HostList& list) { return json::to_line(list); }

Result<HostList> decode_host_list(std::string_view line) { return decode(line, json::read_new<HostList>); }

std::string encode(const QueueCall& call) { return json::to_line(call); }

Result<QueueCall> decode_queue_call(std::string_view line) { return decode(line, json::read_new<QueueCall>); }

std::string encode(const QueueNews& news) { return json::to_line(news); }

Result<QueueNews> decode_queue_news(std::string_view line) { return decode(line, json::read_new<QueueNews>); }

Result<std::optional<Event>> decode_event(std::string_view line) {
  if (auto sample = read_sample_line(line)) return sample;
  return decode(line, read_event);
}

Result<Message> decode_message(std::string_view line) {
  if (auto sample = read_sample_line(line)) return Message{std::move(*sample)};
  return decode(line, [](const Json& object) -> Message {
    if (object.contains("reply")) return json::read_new<Reply>(object);
    if (object.contains("heartbeat")) return json::read_new<Heartbeat>(object);
    if (object.contains("crashed_in")) return json::read_new<Crashed>(object);
    auto event = read_event(object);
    json::expect(event.has_value(), "a known event");
    return std::move(*event);
  });
}

Result<Request> decode_request(std::string_view line) {
  return decode(line, [](const Json& object) {
    Request request{.id = member<int>(object, "id")};
    json::expect(read_tagged(object, member<std::string>(object, "request"), request.body),
                 "a known request");
    return request;
  });
}

Result<JournalEntry> decode_journal_entry(std::string_view text) {
  return decode(text, [](const Json& object) {
    refuse_newer(object, JournalEntry::current_format);
    return json::read_new<JournalEntry>(object);
  });
}

}  // namespace gputare
