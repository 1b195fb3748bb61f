#include "sim/smi/options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/quantity_text.hpp"
#include "base/text.hpp"

namespace gputare::sim::smi {
namespace {

struct Spelling {
  std::string_view brief, full;
  Action action;
  bool takes_value = false;
  bool of_slider = false;
};

constexpr auto spellings = std::to_array<Spelling>({
    {"-L", "--list-gpus", Action::list_gpus},
    {"-lgc", "--lock-gpu-clocks", Action::lock_clocks, true},
    {"-rgc", "--reset-gpu-clocks", Action::reset_clocks},
    {"-lmc", "--lock-memory-clocks", Action::lock_memory, true},
    {"-rmc", "--reset-memory-clocks", Action::reset_memory},
    {"-pl", "--power-limit", Action::power_limit, true},
    {"-pm", "--persistence-mode", Action::persistence, true},
    {"-l", "--list", Action::list_sliders, false, true},
    {"--vboost", "--vboost", Action::vboost, true, true},
});

tl::unexpected<Error> not_simulated(const std::string& what) {
  return fail(what,
              "it simulates one of -L, -lgc, -rgc, -lmc, -rmc, -pl, -pm, boost-slider -l and "
              "boost-slider --vboost at a time, with -i");
}

std::optional<unsigned> parse_value(Action action, std::string_view text) {
  if (action == Action::power_limit) {
    const auto limit = parse_power(text);
    if (!limit || limit->value > 1e6) return std::nullopt;
    return static_cast<unsigned>(std::lround(limit->value * 1e3));
  }
  if (action == Action::lock_clocks && text == "tdp") return 0xffffff01;
  if (action == Action::lock_clocks && text == "unlimited") return 0xffffff02;
  if (action == Action::persistence && lower_case(text) == "enabled") return 1;
  if (action == Action::persistence && lower_case(text) == "disabled") return 0;
  return parse_integer<unsigned>(text);
}

Result<> read_values(std::string_view text, Options& options) {
  const bool takes_pair = options.action == Action::lock_clocks || options.action == Action::lock_memory;
  const auto parts = split(text, ',');
  const auto low = parse_value(options.action, parts.front());
  const auto high = parse_value(options.action, parts.back());
  if (!low || !high || parts.size() > (takes_pair ? 2U : 1U))
    return fail(fmt::format("'{}' is not a value for this option", printable(text)));
  options.low = *low;
  options.high = *high;
  return {};
}

/// `--option=value` becomes two words.
std::vector<std::string_view> separate_values(std::span<char* const> words) {
  std::vector<std::string_view> separate;
  for (const std::string_view word : words) {
    const auto equals = word.starts_with("--") ? word.find('=') : std::string_view::npos;
    separate.push_back(word.substr(0, equals));
    if (equals != std::string_view::npos) separate.push_back(word.substr(equals + 1));
  }
  return separate;
}

}  // namespace

Result<Options> parse_options(std::span<char* const> words) {
  const auto all = separate_values(words);
  const bool slider = !all.empty() && all.front() == "boost-slider";
  Options options;
  int actions = 0;
  for (std::size_t at = slider ? 1 : 0; at < all.size(); ++at) {
    const std::string_view word = all[at];
    const bool is_id = word == "-i" || word == "--id";
    const auto* const spelling = std::ranges::find_if(spellings, [&](const Spelling& each) {
      return each.of_slider == slider && (word == each.brief || word == each.full);
    });
    if (!is_id && spelling == spellings.end())
      return not_simulated(fmt::format("'{}' is not simulated", printable(word)));
    if ((is_id || spelling->takes_value) && ++at == all.size())
      return fail(fmt::format("{} needs a value", word));
    if (is_id) {
      options.ids = all[at];
      continue;
    }
    ++actions;
    options.action = spelling->action;
    if (const auto read = spelling->takes_value ? read_values(all[at], options) : Result<>{}; !read)
      return fail(read.error());
  }
  if (actions != 1)
    return not_simulated(actions == 0 ? "the summary table is not simulated" : "too many options");
  return options;
}

}  // namespace gputare::sim::smi
