#include "node/driver/amd/ras.hpp"

#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

/// A deferred error is one that could not be corrected and whose data has not been used yet.
Reading<Count> parse_uncorrected(std::string_view text) {
  if (text.starts_with("Query currently inaccessible")) return Missing::failed;
  const auto uncorrected = parse_number(find_value(text, "ue", ':').value_or(""));
  const auto deferred = parse_number(find_value(text, "de", ':').value_or("0"));
  if (!uncorrected || !deferred) return Missing::garbled;
  return Count{static_cast<double>(*uncorrected) + static_cast<double>(*deferred)};
}

Reading<Count> add_corrected(const Reading<Count>& sum, std::string_view text) {
  if (!sum) return sum;
  const auto corrected = parse_number(find_value(text, "ce", ':').value_or(""));
  if (!corrected) return Missing::garbled;
  return *sum + Count{static_cast<double>(*corrected)};
}

RasCounters::Errors no_errors_read(Missing why) { return {why, why}; }

}  // namespace

Reading<std::vector<std::string>> RasCounters::list_blocks() const {
  auto names = list_names(card_.folder() / "ras", "ras");
  if (!names) {
    const bool has_no_ras = names.error().code == ENOENT && !card_.is_gone();
    return has_no_ras ? Missing::not_supported : card_.why_missing(names.error());
  }
  std::erase_if(*names, [](const std::string& name) {
    return !name.ends_with("_err_count") && !name.starts_with("aca_");
  });
  return std::move(*names);
}

RasCounters::Errors RasCounters::read() {
  const auto blocks = blocks_ ? Reading<std::vector<std::string>>{*blocks_} : list_blocks();
  if (!blocks) return no_errors_read(blocks.error());

  Count total{0};
  Reading<Count> corrected = Count{0};
  std::vector<std::string> answered;
  for (const auto& block : *blocks) {
    const auto text = read_bytes(card_.folder() / "ras" / block, "a RAS error count");
    // A block that cannot be queried on this chip still has its file.
    if (!text && !blocks_ && (text.error().code == EINVAL || text.error().code == EOPNOTSUPP)) continue;
    if (!text) return no_errors_read(card_.why_missing(text.error()));
    const auto count = parse_uncorrected(*text);
    if (!count) return no_errors_read(count.error());
    total += *count;
    corrected = add_corrected(corrected, *text);
    answered.push_back(block);
  }
  if (answered.empty()) return no_errors_read(Missing::not_supported);
  blocks_ = std::move(answered);
  return {corrected, total};
}

}  // namespace gputare::amd
