#include "record/codec/json_writer.hpp"

#include <cstdint>
#include <iterator>
#include <nlohmann/json.hpp>

namespace gputare::json {

void append_text(std::string& line, std::string_view text) {
  if (length_of_plain_text(text) == text.size()) {
    ((line += '"') += text) += '"';
  } else {
    line += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

void append_number(std::string& line, double number) {
  if (!std::isfinite(number)) return append(line, Missing::garbled);
  if (std::abs(number) < 0x1p53 && number == std::floor(number))
    return append(line, static_cast<std::int64_t>(number));
  fmt::format_to(std::back_inserter(line), "{}", number);
}

std::string& Writer::start_member(std::string_view key) {
  line_ += std::exchange(is_first_, false) ? "\"" : ",\"";
  return line_.append(key).append("\":");
}

}  // namespace gputare::json
