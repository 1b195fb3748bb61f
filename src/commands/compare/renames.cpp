#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/text.hpp"
#include "commands/compare/analysis.hpp"
#include "commands/compare/figures.hpp"

namespace gputare::comparing {
namespace {

using NameSet = std::set<std::string>;
/// From an old name to its new one.
using NewNames = std::map<std::string, std::string>;

/// The names of A's metrics, and those of all later sides together.
struct KnownNames {
  NameSet first;
  NameSet later;
};

bool has_any_under(const NameSet& names, std::string_view group) {
  return std::ranges::any_of(names, [&](const std::string& name) { return is_under(group, name); });
}

// The names of nvbench's cases hold equals signs themselves, so each sign is tried as the one in OLD=NEW.
Result<> resolve(std::string_view text, const KnownNames& known, NewNames& pairs, std::vector<Error>& notes) {
  bool fits = false;
  bool is_outdated = false;
  for (auto at = text.find('='); at != std::string_view::npos && !fits; at = text.find('=', at + 1)) {
    const auto from = trim(text.substr(0, at));
    const auto to = trim(text.substr(at + 1));
    if (from.empty() || to.empty()) continue;
    for (const std::string& name : known.first) {
      if (!is_under(from, name)) continue;
      std::string renamed = std::string{to} + name.substr(from.size());
      if (!known.later.contains(renamed)) continue;
      pairs[name] = std::move(renamed);
      fits = true;
    }
    is_outdated = is_outdated || (!has_any_under(known.first, from) && has_any_under(known.first, to));
  }
  // A CI script keeps its flag for a while after the change has been merged.
  if (!fits && is_outdated)
    notes.push_back({fmt::format("--rename {} is not needed: A has the new name", text)});
  if (fits || is_outdated) return {};
  return fail(fmt::format("--rename {} pairs no metric of A with one of a later side", text),
              "write OLD as A has it and NEW as the later side has it; without the flag, they are the rows "
              "removed and added");
}

Result<> check_names_stay_apart(const NameSet& names, const NewNames& pairs) {
  std::map<std::string_view, std::string_view> owners;
  for (const std::string& name : names) {
    const auto pair = pairs.find(name);
    const auto [owner, is_new] = owners.emplace(pair != pairs.end() ? pair->second : name, name);
    if (!is_new)
      return fail(
          fmt::format("--rename gives A's {} and {} the same name, {}", owner->second, name, owner->first),
          "rename the other one too, or leave it out of the benchmark");
  }
  return {};
}

void rename_in(Summary& run, const NewNames& pairs) {
  const auto rename = [&](std::string& name) {
    if (const auto pair = pairs.find(name); pair != pairs.end()) name = pair->second;
  };
  for (Metric& metric : run.metrics) rename(metric.name);
  for (Phase& phase : run.phases) rename(phase.name);
}

/// The length of the shortest start of `name` that ends in a separator of pytest's, and that `other` lacks.
std::optional<std::size_t> length_of_own_path(std::string_view name, std::string_view other) {
  const auto shared = static_cast<std::size_t>(std::ranges::mismatch(name, other).in1 - name.begin());
  const auto end_of_file = name.find("::");
  if (end_of_file == std::string_view::npos || shared > end_of_file) return std::nullopt;
  const auto end_of_folder = name.find('/', shared);
  return end_of_folder < end_of_file ? end_of_folder + 1 : end_of_file + 2;
}

// pytest starts a test's name with its path, so `pytest base` and `pytest head` share no name until those
// paths are left out.
void leave_out_own_paths(Comparison& comparison, std::span<const NameSet> of_side) {
  if (std::ranges::any_of(of_side, &NameSet::empty)) return;
  std::vector<NewNames> short_names(of_side.size());
  for (std::size_t side = 0; side < of_side.size(); ++side) {
    const std::string& first = *of_side[side].begin();
    const NameSet& others = of_side[side == 0 ? 1 : 0];
    const auto length = length_of_own_path(first, *others.begin());
    if (!length) return;
    for (const std::string& name : of_side[side]) {
      if (!name.starts_with(first.substr(0, *length)) || others.contains(name)) return;
      short_names[side].emplace(name, name.substr(*length));
    }
  }
  for (ComparedRun& trial : comparison.trials) rename_in(trial.summary, short_names[trial.side]);
}

}  // namespace

Result<> rename_metrics(Comparison& comparison, std::span<const std::string> renames) {
  std::vector<NameSet> of_side(comparison.sides.size());
  KnownNames known;
  for (const ComparedRun& trial : comparison.trials)
    for (const Metric& metric : trial.summary.metrics) {
      of_side[trial.side].insert(metric.name);
      (trial.side == 0 ? known.first : known.later).insert(metric.name);
    }
  if (renames.empty()) {
    leave_out_own_paths(comparison, of_side);
    return {};
  }
  NewNames pairs;
  for (const std::string& text : renames)
    if (auto resolved = resolve(text, known, pairs, comparison.notes); !resolved) return resolved;
  if (auto apart = check_names_stay_apart(known.first, pairs); !apart) return apart;

  for (std::size_t side = 0; side < of_side.size(); ++side) {
    // Of three commands, a later one may still have the old name.
    NewNames own = pairs;
    std::erase_if(own, [&](const auto& pair) {
      return side > 0 && (!of_side[side].contains(pair.first) || of_side[side].contains(pair.second));
    });
    for (const auto& [from, to] : own) comparison.sides[side].own_names.emplace(to, from);
    for (ComparedRun& trial : comparison.trials)
      if (trial.side == side) rename_in(trial.summary, own);
  }
  return {};
}

}  // namespace gputare::comparing
