#include <fmt/format.h>

#include <algorithm>
#include <map>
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

}  // namespace

Result<> rename_metrics(Comparison& comparison, std::span<const std::string> renames) {
  if (renames.empty()) return {};
  std::vector<NameSet> of_side(comparison.sides.size());
  KnownNames known;
  for (const ComparedRun& trial : comparison.trials)
    for (const Metric& metric : trial.summary.metrics) {
      of_side[trial.side].insert(metric.name);
      (trial.side == 0 ? known.first : known.later).insert(metric.name);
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
