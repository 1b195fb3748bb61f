#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "record/model/hold.hpp"
#include "record/model/host_view.hpp"
#include "record/model/lock.hpp"
#include "record/model/message.hpp"

// Converts to and from one line of JSON. Invalid UTF-8 becomes U+FFFD. Decoding skips keys that it does not
// know.

namespace gputare {

std::string encode(const Event& event);
std::string encode(const Message& message);
std::string encode(const Request& request);
std::string encode(const JournalEntry& entry);
std::string encode(const Ticket& ticket);
std::string encode(const HostList& list);
std::string encode(const QueueCall& call);
std::string encode(const QueueNews& news);

/// Gives nothing for a kind of event that a later version added. A record of a newer format is refused.
Result<std::optional<Event>> decode_event(std::string_view line);
Result<Message> decode_message(std::string_view line);
Result<Request> decode_request(std::string_view line);
Result<JournalEntry> decode_journal_entry(std::string_view text);
Result<Ticket> decode_ticket(std::string_view line);
Result<HostList> decode_host_list(std::string_view line);
Result<QueueCall> decode_queue_call(std::string_view line);
Result<QueueNews> decode_queue_news(std::string_view line);

}  // namespace gputare
