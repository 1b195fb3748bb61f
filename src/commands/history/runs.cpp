// Finds the files of a history, tells their kinds apart, and puts their runs in order.

#include "commands/history/runs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <iterator>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"
#include "commands/history/json_cursor.hpp"
#include "commands/report/stored_runs.hpp"
#include "judge/metrics/document.hpp"
#include "judge/metrics/meaning.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"
#include "record/logs/text_input.hpp"

namespace gputare::history {
namespace {

/// A file other than a record is held in memory whole.
constexpr std::size_t largest_file = std::size_t{2} << 30U;
constexpr std::size_t telling_start = 4096;

bool has_a_known_ending(const Path& file) {
  constexpr auto endings =
      std::to_array<std::string_view>({".json", ".jsonl", ".ndjson", ".js", ".csv", ".tsv"});
  return std::ranges::count(endings, lower_case(file.extension().native())) > 0;
}

bool is_named_before(const std::string& a, const std::string& b) {
  return ::strverscmp(a.c_str(), b.c_str()) < 0;
}

/// Whether the text starts with an object that has this key, ahead of any damage and within its first lines.
bool has_key(std::string_view text, std::string_view wanted) {
  bool has_it = false;
  try {
    JsonCursor{text.substr(0, telling_start)}.members([&](Text key) { has_it = has_it || key == wanted; });
  } catch (const JsonCursor::Damage& /*cut_off*/) {
    return has_it;
  }
  return has_it;
}

class StoreReader {
 public:
  StoreReader(const Flags& flags, std::span<const std::string> picked) : flags_(flags), picked_(picked) {}

  void add_path(const Path& path) {
    std::error_code unknown;
    if (!std::filesystem::is_directory(path, unknown)) return add_file(path);
    if (is_experiment(path))
      return refuse(path, {"it is an experiment, with runs of more than one kind",
                           "name one side's records, as in FOLDER/*-b.jsonl"});
    add_folder(path);
  }

  /// Records come last, since one whose summary is there too need not be judged.
  Store finish() && {
    std::set<std::string> known;
    for (const StoredRun& run : store_.runs) known.insert(run.id);
    for (const auto& [file, header] : records_)
      if (header.suite && header.earlier_attempts)
        for (const EarlierAttempt& attempt : *header.earlier_attempts) known.insert(attempt.run_id);
    for (const auto& [file, header] : records_)
      if ((header.sibling_group || known.insert(header.run_id).second) && !judge({file}))
        store_.damaged.push_back(damaged_run(file, header.run_id,
                                             {.commit = header.git_commit,
                                              .start = header.unix_time,
                                              .labels = header.labels.value_or(Labels{})}));
    for (const output::JudgedRun& step : merge_sibling_runs(std::move(tasks_)))
      store_.runs.push_back(run_of(step.summary, picked_, store_.kinds));
    put_in_order(store_);
    return std::move(store_);
  }

 private:
  void refuse(const Path& path, const Error& why) {
    store_.troubles.push_back(failed_to("read " + path.native(), why).value());
  }

  /// The experiments of `compare` and `sweep` lie among the records in ./gputare-runs, and are passed over.
  void add_folder(const Path& folder) {
    auto names = list_folder(folder);
    if (!names) return refuse(folder, {names.error().text()});
    std::ranges::sort(*names, is_named_before);
    for (const std::string& name : *names) {
      const Path path = folder / name;
      std::error_code unknown;
      if (name.starts_with('.') || is_stream(path)) continue;
      if (!std::filesystem::is_directory(path, unknown)) {
        if (has_a_known_ending(path)) add_file(path);
      } else if (!std::filesystem::is_symlink(path, unknown) && !is_experiment(path)) {
        add_folder(path);
      }
    }
  }

  void add_file(const Path& file) {
    const Path source = file == "-" ? "/dev/stdin" : file;
    const bool is_read_once = file == "-" || is_stream(source);
    // A record can be far larger than memory, so only its start is looked at.
    if (!is_read_once && has_key(read_file(file, telling_start).value_or(""), "event"))
      if (auto header = read_record_header(file)) {
        records_.emplace_back(file, std::move(*header));
        return;
      }
    const Error too_large{"it is larger than 2 GiB", "split it"};
    std::error_code has_no_size;
    if (std::filesystem::file_size(source, has_no_size) >= largest_file && !has_no_size)
      return refuse(file, too_large);
    const auto text = read_file(source, largest_file);
    if (!text) {
      store_.damaged.push_back({.file = file});
      return refuse(file, {text.error().text()});
    }
    if (text->size() == largest_file) return refuse(file, too_large);
    if (has_key(*text, "event")) {
      judge({file, [&](const OnEvent& visit) { return replay(*text, visit); }, true});
    } else if (const auto read = read_text(*text, file, picked_, store_); !read) {
      refuse(file, read.error());
    }
  }

  static Result<> replay(std::string_view text, const OnEvent& visit) {
    RecordParser parser{visit};
    while (!text.empty())
      if (auto taken = parser.take(logs::take_line(text)); !taken) return taken;
    return parser.finish();
  }

  /// Returns whether the record could be read.
  bool judge(const RunInput& input) {
    auto run = judge_with_timeline(input, flags_, ResultFiles::leave, output::detail_for({}));
    if (!run) {
      const bool is_named = run.error().what.find(input.name.native()) != std::string::npos;
      is_named ? store_.troubles.push_back(run.error()) : refuse(input.name, run.error());
    } else if (run->summary.kinship) {
      tasks_.push_back({std::move(run->summary)});
    } else {
      store_.runs.push_back(run_of(run->summary, picked_, store_.kinds));
    }
    return run.has_value();
  }

  const Flags& flags_;
  std::span<const std::string> picked_;
  Store store_;
  std::vector<std::pair<Path, RunStarted>> records_;
  std::vector<output::JudgedRun> tasks_;
};

/// Adds the figures of `again` to `run`, unless they show it to be another run. A later export of a table may
/// have more columns.
bool absorb(StoredRun& run, StoredRun& again) {
  std::map<std::string_view, std::optional<double>> values;
  for (const Figure& figure : run.figures) values.emplace(figure.kind->name, figure.value);
  const auto is_known = [&](const Figure& figure) { return values.contains(figure.kind->name); };
  if (std::ranges::any_of(again.figures, [&](const Figure& figure) {
        return is_known(figure) && values[figure.kind->name] != figure.value;
      }))
    return false;
  std::erase_if(again.figures, is_known);
  std::ranges::move(again.figures, std::back_inserter(run.figures));
  return true;
}

/// The runs of another tool have no ids, so their time, commit and figures must tell them apart.
std::vector<StoredRun> without_repeats(std::multimap<std::optional<Seconds>, StoredRun> runs) {
  constexpr std::size_t most_compared = 64;
  std::set<std::string> ids;
  std::vector<StoredRun> kept;
  for (auto& [time, run] : runs) {
    bool is_a_repeat = !run.id.empty() && !ids.insert(run.id).second;
    if (run.id.empty() && run.time)
      for (std::size_t back = 1; !is_a_repeat && back <= std::min(kept.size(), most_compared); ++back) {
        StoredRun& earlier = kept[kept.size() - back];
        if (earlier.time != run.time) break;
        is_a_repeat = earlier.id.empty() &&
                      std::tie(earlier.commit, earlier.use, earlier.setup) ==
                          std::tie(run.commit, run.use, run.setup) &&
                      absorb(earlier, run);
      }
    if (!is_a_repeat) kept.push_back(std::move(run));
  }
  return kept;
}

bool lacks_something(const StoredRun& run) {
  return run.use != Use::counted ||
         std::ranges::any_of(run.figures, [](const Figure& figure) { return figure.use != Use::counted; });
}

/// A run that makes up for one that is left out belongs beside it, however many commits have been run since.
std::vector<StoredRun> with_reruns_in_place(std::vector<StoredRun> runs) {
  std::map<std::string, std::size_t> last_gap_of_commit;
  std::multimap<std::size_t, StoredRun> placed;
  for (std::size_t at = 0, latest = 0; at < runs.size(); ++at) {
    const StoredRun& run = runs[at];
    const bool is_known_code = !run.commit.empty() && !run.dirty;
    const auto gap = is_known_code ? last_gap_of_commit.find(run.commit) : last_gap_of_commit.end();
    const bool goes_back =
        gap != last_gap_of_commit.end() && placed.lower_bound(latest)->second.commit != run.commit;
    if (!goes_back) latest = at;
    const std::size_t place = goes_back ? gap->second : at;
    if (goes_back && !lacks_something(run) && run.setup == placed.lower_bound(place)->second.setup) {
      last_gap_of_commit.erase(gap);
    } else if (is_known_code && lacks_something(run)) {
      last_gap_of_commit[run.commit] = place;
    }
    placed.emplace(place, std::move(runs[at]));
  }
  runs.clear();
  for (auto& [place, run] : placed) runs.push_back(std::move(run));
  return runs;
}

/// The name with a `0` for each number and each commit's hash, which is what the files of one nightly job
/// share.
std::string pattern_of(std::string_view file) {
  constexpr std::size_t shortest_hash = 7;
  std::string pattern;
  while (!file.empty()) {
    const auto* const end =
        std::ranges::find_if(file, [](unsigned char byte) { return std::isalnum(byte) == 0; });
    const auto word = file.substr(0, std::max<std::size_t>(static_cast<std::size_t>(end - file.begin()), 1));
    const bool is_a_hash =
        word.size() >= shortest_hash && word.find_first_not_of("0123456789abcdef") == std::string_view::npos;
    pattern += is_a_hash || word.find_first_of("0123456789") == 0 ? "0" : word;
    file.remove_prefix(word.size());
  }
  return pattern;
}

/// Whether a run that is lost from the end of `file` is one of the latest night's. It must come next after
/// its job's last runs, whose names and places must follow their times, and the job must not have been
/// retired since.
bool is_lost_tonight(const std::string& file, std::span<const StoredRun> runs, Seconds newest) {
  constexpr std::size_t runs_that_show_an_order = 4;
  const std::string pattern = pattern_of(file);
  std::multimap<std::string, Seconds, decltype(&is_named_before)> last{is_named_before};
  for (const StoredRun& run : runs) {
    if (run.time && pattern_of(run.file) == pattern) last.emplace(run.file, *run.time);
    if (last.size() > runs_that_show_an_order) last.erase(last.begin());
  }
  if (last.size() < runs_that_show_an_order || is_named_before(file, last.rbegin()->first) ||
      !std::ranges::is_sorted(last, {}, &decltype(last)::value_type::second))
    return false;
  const Seconds pace = (last.rbegin()->second - last.begin()->second) / (runs_that_show_an_order - 1);
  return newest <= last.rbegin()->second + 1.5 * pace;
}

std::vector<StoredRun> damaged_runs_of_tonight(const Store& store) {
  if (store.runs.empty() || store.damaged.empty()) return {};
  std::set<std::string> ids;
  for (const StoredRun& run : store.runs) ids.insert(run.id);
  const StoredRun& newest = *std::ranges::max_element(store.runs, {}, &StoredRun::time);
  std::set<std::string> lost_files;
  std::vector<StoredRun> of_tonight;
  for (StoredRun run : store.damaged) {
    const bool is_of_tonight =
        run.time ? run.time > newest.time || (!run.commit.empty() && run.commit == newest.commit)
                 : newest.time && is_lost_tonight(run.file, store.runs, *newest.time);
    if (!is_of_tonight || (!run.id.empty() && !ids.insert(run.id).second)) continue;
    if (!run.time && !lost_files.insert(run.file).second) continue;
    run.use = Use::failed;
    run.reason = "it cannot be read";
    of_tonight.push_back(std::move(run));
  }
  return of_tonight;
}

}  // namespace

StoredRun damaged_run(std::string file, std::string id, const Provenance& provenance) {
  return {.file = std::move(file),
          .id = std::move(id),
          .time = provenance.start,
          .commit = provenance.commit.value_or(""),
          .dirty = provenance.dirty.value_or(false),
          .setup = {.labels = provenance.labels}};
}

const Metric* Kinds::find(std::string_view name, std::string_view unit, std::optional<Better> better) {
  key_.assign(name).append(1, '\0').append(unit).append(1, '\0').append(better ? name_of(*better) : "");
  const auto [known, is_new] = by_key_.try_emplace(key_);
  if (is_new) {
    Metric& kind = kinds_.emplace_back(Metric{.name = std::string{name}, .unit = std::string{unit}});
    interpret(kind);
    kind.better = better.value_or(kind.better);
    known->second = &kind;
  }
  return known->second;
}

Result<> read_text(std::string_view text, const std::string& file, std::span<const std::string> picked,
                   Store& store) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    return decode_text(text).and_then(
        [&](const std::string& decoded) { return read_text(decoded, file, picked, store); });
  text = without_byte_order_mark(text);
  const std::string_view start = trim(text);
  // A crash can leave a file that has its length, and only zeros.
  if (start.find_first_not_of('\0') == std::string_view::npos) {
    store.damaged.push_back({.file = file});
    return fail("it is empty");
  }
  if (start.starts_with("window.") || has_key(start, "entries")) return read_action_data(text, file, store);
  const bool is_json =
      start.starts_with('{') || (start.starts_with('[') && trim(start.substr(1)).starts_with('{'));
  return is_json ? read_summaries(text, file, picked, store) : read_csv(text, file, store);
}

void put_in_order(Store& store) {
  std::vector<StoredRun> last;
  for (StoredRun& run : damaged_runs_of_tonight(store))
    (run.time ? store.runs : last).push_back(std::move(run));
  // Summaries of earlier releases have no start, so they are older than all that have one.
  std::multimap<std::optional<Seconds>, StoredRun> by_time;
  for (StoredRun& run : store.runs) {
    const auto time = run.time;
    by_time.emplace(time, std::move(run));
  }
  store.runs = with_reruns_in_place(without_repeats(std::move(by_time)));
  std::ranges::move(last, std::back_inserter(store.runs));
  const auto is_undated = [](const StoredRun& run) { return !run.time && !run.figures.empty(); };
  if (const auto undated = std::ranges::count_if(store.runs, is_undated); undated > 0)
    store.troubles.push_back(
        {fmt::format("{} no time, so {} first, in the order in which the files are named",
                     counted(undated, "run") + (undated == 1 ? " has" : " have"),
                     undated == 1 ? "it comes" : "they come"),
         "in place of a summary of an earlier release, give its record"});
}

Store read_store(std::span<const std::string> paths, const Flags& flags,
                 std::span<const std::string> picked) {
  StoreReader reader{flags, picked};
  for (const std::string& path : paths) reader.add_path(path);
  return std::move(reader).finish();
}

}  // namespace gputare::history
