#include "sim/scenario/keys.hpp"

#include <fmt/format.h>

#include "base/quantity_text.hpp"

namespace gputare::sim {

void Keys::add(std::string key, std::string text, std::string place) {
  if (find(key) != nullptr) complain({fmt::format("the key '{}' is given twice", printable(key)), ""});
  entries_.push_back({std::move(key), std::move(text), std::move(place)});
}

const Keys::Entry* Keys::find(std::string_view key) const {
  const auto entry = std::ranges::find(entries_, key, &Entry::key);
  return entry == entries_.end() ? nullptr : &*entry;
}

bool Keys::flag(std::string_view key, bool if_absent) { return take(key, parse_flag).value_or(if_absent); }

void Keys::reject(std::string_view key, const Error& why) {
  const Entry* entry = find(key);
  const std::string& place = entry == nullptr ? place_ : entry->place;
  if (!mistake_) mistake_ = Error{fmt::format("{}{}: {}", place, key, why.what), why.next_step};
}

void Keys::complain(const Error& why) {
  if (!mistake_) mistake_ = Error{place_ + why.what, why.next_step};
}

Result<> Keys::finish() const {
  // An unknown key comes first: if it is a misspelling, it explains a missing one.
  for (const Entry& entry : entries_) {
    if (std::ranges::find(known_, entry.key) != known_.end()) continue;
    return fail(fmt::format("{}unknown key '{}'", entry.place, printable(entry.key)),
                "use one of " + join(known_, ", "));
  }
  if (mistake_) return fail(*mistake_);
  return {};
}

Result<bool> parse_flag(std::string_view text) {
  static constexpr std::array<std::string_view, 2> words{"false", "true"};
  return one_of<bool>(words)(text);
}

Result<Name> parse_name(std::string_view text) {
  if (text.empty() || text.size() > Name::capacity)
    return fail(fmt::format("it needs 1 to {} bytes", Name::capacity));
  return Name(text);
}

Result<double> parse_seconds(std::string_view text) {
  return parse_duration(text).map([](Seconds span) { return span.count(); });
}

Result<double> parse_share(std::string_view text) {
  return parse_percent(text).map([](Ratio ratio) { return ratio.value; });
}

Result<std::uint64_t> parse_size(std::string_view text) {
  return parse_bytes(text).map([](Bytes size) { return static_cast<std::uint64_t>(size.value); });
}

Result<double> parse_rate(std::string_view text) {
  if (text.ends_with("/s")) text.remove_suffix(2);
  const auto size = parse_bytes(text);
  if (!size) return fail(size.error());
  if (size->value == 0) return fail("a rate must be above 0", "leave the key out instead");
  return size->value;
}

Result<std::vector<std::string>> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string_view item : split(text, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  return items;
}

Result<unsigned> parse_number(std::string_view text, unsigned least, unsigned most) {
  const auto number = parse_integer<unsigned>(trim(text));
  if (number && *number >= least && *number <= most) return *number;
  return fail(fmt::format("'{}' is not a whole number from {} to {}", printable(text), least, most));
}

Result<GpuSet> parse_gpu_set(std::string_view text, std::size_t count) {
  if (lower_case(trim(text)) == "all") return GpuSet::first(count);
  GpuSet gpus;
  for (const std::string_view item : split(text, ',')) {
    const auto ends = split(item, '-');
    const auto first = parse_integer<unsigned>(trim(ends.front()));
    const auto last = parse_integer<unsigned>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= count) {
      return fail(fmt::format("'{}' is not among the {} GPUs", printable(item), count),
                  "give indexes from 0, such as 0,2-3, or all");
    }
    for (unsigned gpu = *first; gpu <= *last; ++gpu) gpus.add(gpu);
  }
  return gpus;
}

Result<std::size_t> parse_word(std::string_view text, std::span<const std::string_view> words) {
  const auto word = std::ranges::find(words, lower_case(trim(text)), lower_case);
  if (word != words.end()) return static_cast<std::size_t>(word - words.begin());
  const std::vector<std::string> choices(words.begin(), words.end());
  return fail(fmt::format("'{}' is not known", printable(text)), "use one of " + join(choices, ", "));
}

}  // namespace gputare::sim
