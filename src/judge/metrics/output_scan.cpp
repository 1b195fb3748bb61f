#include "judge/metrics/output_scan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gputare {
namespace {

/// A longer line is searched in pieces that overlap by `longest_match`.
constexpr std::size_t longest_piece = std::size_t{64} << 10U;
constexpr std::size_t longest_match = 4096;
/// Kept ahead of a piece, for \b and for a look behind.
constexpr std::size_t context_bytes = 256;

}  // namespace

OutputScan::OutputScan(std::span<const MetricSpec> specs) {
  for (const MetricSpec& spec : specs)
    if (spec.pattern) searches_.push_back({spec.name, *spec.pattern, Pattern::compile(*spec.pattern)});
}

// ECMA-48: ESC [ runs to a final letter, ESC ] to a bell or the next ESC, and any other to its first letter.
bool OutputScan::is_part_of_an_escape(Escape& state, char byte) {
  if (byte == '\x1b') {
    state = Escape::begun;
    return true;
  }
  switch (state) {
    case Escape::none: return false;
    case Escape::begun:
      if (byte < ' ' || byte > '/')
        state = byte == '[' ? Escape::sequence : byte == ']' ? Escape::string : Escape::none;
      break;
    case Escape::sequence:
      if (byte < ' ' || byte > '?') state = Escape::none;
      break;
    case Escape::string:
      if (byte == '\a') state = Escape::none;
      break;
  }
  return true;
}

void OutputScan::add(std::size_t stream, std::string_view bytes) {
  if (searches_.empty()) return;
  Line& line = lines_.at(stream);
  for (const char byte : bytes) {
    if (byte == '\n' || byte == '\r') {
      end(stream);
    } else if (!is_part_of_an_escape(line.escape, byte)) {
      line.text += byte;
      if (line.text.size() >= longest_piece) shorten(stream);
    }
  }
}

void OutputScan::end(std::size_t stream) {
  Line& line = lines_.at(stream);
  line.escape = Escape::none;
  if (line.text.empty()) return;
  count_requests(line.text);
  line.text += '\n';
  for (Search& search : searches_) {
    search.look(line, search.done.at(stream), line.text.size());
    search.done.at(stream) = 0;
  }
  line.text.clear();
  line.lost_its_start = false;
}

// vLLM's and SGLang's benchmarks print these lines above their metrics.
void OutputScan::count_requests(std::string_view line) {
  const auto count_after = [&](std::string_view label) {
    return line.starts_with(label) ? parse_integer<unsigned>(trim(line.substr(label.size()))) : std::nullopt;
  };
  if (const auto completed = count_after("Successful requests:"))
    requests_ = Requests{static_cast<double>(*completed)};
  if (const auto failed = count_after("Failed requests:"); failed && requests_)
    requests_->sent = requests_->completed + *failed;
}

void OutputScan::shorten(std::size_t stream) {
  Line& line = lines_.at(stream);
  const std::size_t until = line.text.size() - longest_match;
  const std::size_t dropped = until - context_bytes;
  for (Search& search : searches_) {
    std::size_t& done = search.done.at(stream);
    search.look(line, done, until);
    done = std::max(done, until) - dropped;
  }
  line.text.erase(0, dropped);
  line.lost_its_start = true;
}

/// Takes the matches that start before `until`.
void OutputScan::Search::look(const Line& line, std::size_t& from, std::size_t until) {
  const std::string_view text = line.text;
  const bool goes_on = until < text.size();
  while (pattern && from < until) {
    const auto found = pattern->find(text, from, {line.lost_its_start, goes_on});
    // It is given up for good, since each further line could hold the command up as long.
    if (!found)
      pattern = fail(fmt::format("the regex '{}' takes too long: {}", source, found.error().what),
                     "simplify it: repeats within repeats, such as (a+)+, are the usual cause");
    if (!found || !*found || (*found)->start >= until) return;
    const Pattern::Match& match = **found;
    if (goes_on && match.value.data() + match.value.size() == text.data() + text.size()) return;
    last.emplace(text, match);
    from = std::max(match.end, from + 1);
  }
}

Metric OutputScan::Search::metric() const {
  if (!pattern) return metric_of(name, fail(pattern.error()));
  if (last) return last->to_metric(name, source);
  return metric_of(name, fail(fmt::format("no line of the command's output matches '{}'", source),
                              "try the regex on that output with grep -P"));
}

std::vector<Metric> OutputScan::metrics() const {
  std::vector<Metric> found;
  found.reserve(searches_.size());
  for (const Search& search : searches_) {
    found.push_back(search.metric());
    if (requests_) weigh_requests(*requests_, found.back());
  }
  return found;
}

}  // namespace gputare
