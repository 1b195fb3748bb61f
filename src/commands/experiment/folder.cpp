#include "commands/experiment/folder.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <map>
#include <set>

#include "base/json_limits.hpp"
#include "base/os/line_reader.hpp"
#include "base/text.hpp"
#include "judge/metrics/pattern.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/json_reader.hpp"
#include "record/codec/json_writer.hpp"
#include "record/codec/reader.hpp"

namespace gputare {
namespace {

constexpr std::size_t largest_index = std::size_t{1} << 30U;
/// Every name that `record_name` gives to a side or a point.
constexpr std::string_view names_of_runs =
    R"(^(\d{3,5})-(?:[a-z]{1,2}|base|max|[\d.]+(?:MHz|W))(?:-warmup)?\.jsonl$)";

Error would_replace(const Path& file) {
  return {fmt::format("--record could replace {}, which is no part of an earlier experiment", file.native()),
          "name another folder, or move that file away"};
}

/// Gives nothing unless it is a plain file, since a link or a pipe leads to something that gputare did not
/// write.
std::optional<long> size_of_plain_file(const Path& file) {
  struct stat status{};
  if (::lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

SystemResult<> link_or_copy(const Path& from, const Path& to) {
  std::error_code error;
  if (::link(from.c_str(), to.c_str()) != 0) std::filesystem::copy_file(from, to, error);
  return error ? tl::make_unexpected(SystemError{error.value()}) : SystemResult<>{};
}

}  // namespace

struct DroppedRuns {
  std::vector<std::string> records;
};

void fields(auto& f, ExperimentPlan& x) {
  f("format", x.format);
  f("kind", x.kind);
  f("gputare_version", x.gputare_version);
  f("id", x.id);
  f("unix_time_seconds", x.unix_time);
  f("commands", x.commands);
  f("options", x.options);
}

void fields(auto& f, ExperimentRun& x) {
  f("record", x.record);
  f("command", x.place.command);
  f("label", x.place.label);
  f("round", x.place.round);
  f("warmup", x.place.warmup);
  f.defaulted("only_some_cases", x.place.only_some_cases);
}

void fields(auto& f, DroppedRuns& x) { f("records", x.records); }

void fields(auto& f, Halt& x) {
  f("outcome", x.outcome);
  f("exit_code", x.exit_code);
  f("error", x.error);
  f("signal", x.signal);
}

void fields(auto& f, ExperimentEnd& x) {
  f("halt", x.halt);
  f("restore_error", x.restore_error);
}

namespace {

constexpr std::size_t longest_index_line = std::size_t{4} << 20U;
// A run takes two lines at most, and an editor may add a blank line after each.
constexpr std::size_t most_index_lines = 4 * most_runs_of_an_experiment;

std::string index_line(std::string_view tag, const auto& body) {
  const auto fill = [&](json::Writer& writer) {
    writer("event", tag);
    writer.all(body);
  };
  return json::line_of(fill) + '\n';
}

class IndexParser {
 public:
  explicit IndexParser(Experiment& experiment) : experiment_(experiment) {}

  /// Throws `json::Malformed`.
  void take(const json::Json& object) {
    json::expect(object.is_object(), "a JSON object");
    std::string tag;
    json::Reader{object}("event", tag);
    json::expect((tag == "experiment") != started_,
                 started_ ? "only one experiment" : "an experiment's start");
    if (tag == "experiment") take_plan(object);
    if (tag == "run") take_run(json::read_new<ExperimentRun>(object));
    if (tag == "dropped") take_dropped(json::read_new<DroppedRuns>(object));
    if (tag == "end") take_end(json::read_new<ExperimentEnd>(object));
  }

  [[nodiscard]] bool started() const { return started_; }

 private:
  void take_plan(const json::Json& object) {
    int format = 0;
    json::Reader{object}("format", format);
    if (format > ExperimentPlan::current_format)
      throw json::Malformed{fmt::format("it has format {}, and this gputare reads up to format {}", format,
                                        ExperimentPlan::current_format)};
    json::read(object, experiment_.plan);
    started_ = true;
  }

  void take_run(ExperimentRun run) {
    json::expect(run.record.ends_with(record_extension) && run.record.find('/') == std::string::npos,
                 "the name of a record in the same folder");
    json::expect(run.place.command >= 0 && run.place.command < std::ssize(experiment_.plan.commands),
                 "one of the experiment's commands");
    json::expect(place_of_.try_emplace(run.record, experiment_.runs.size()).second, "each record once");
    if (experiment_.runs.size() == most_runs_of_an_experiment)
      throw json::Malformed{fmt::format("it has over {} runs", most_runs_of_an_experiment)};
    experiment_.runs.push_back(std::move(run));
  }

  void take_dropped(const DroppedRuns& dropped) {
    for (const auto& record : dropped.records) {
      json::expect(place_of_.contains(record), "the record of an earlier run");
      experiment_.runs[place_of_[record]].dropped = true;
    }
  }

  void take_end(ExperimentEnd end) {
    json::expect(!end.halt || (end.halt->exit_code > 0 && end.halt->exit_code < 256),
                 "a failure's exit code");
    experiment_.end = std::move(end);
  }

  Experiment& experiment_;
  std::map<std::string, std::size_t> place_of_;
  bool started_ = false;
};

Result<> take_index_line(IndexParser& parser, std::string_view line, bool is_whole) {
  if (!parser.started()) line = without_byte_order_mark(line);
  if (trim(line).empty()) return {};
  if (auto within = check_json_limits(line); !within) return within;
  const auto object = json::Json::parse(line, nullptr, false);
  if (object.is_discarded() && !is_whole) return {};
  try {
    parser.take(object);
  } catch (const json::Malformed& cause) {
    return fail(cause.what());
  }
  return {};
}

Result<> parse_index(LineReader lines, Experiment& experiment) {
  IndexParser parser{experiment};
  for (std::size_t number = 1; number <= most_index_lines; ++number) {
    const auto line = lines.next();
    if (!line && line.error().code != EMSGSIZE) return fail(line.error().text());
    const auto taken = line ? take_index_line(parser, *line ? **line : lines.rest(), line->has_value())
                            : fail(fmt::format("it is longer than {} MiB", longest_index_line >> 20U));
    if (!taken) return fail(fmt::format("line {}: {}", number, taken.error().what));
    if (!*line) return parser.started() ? Result<>{} : fail("it is empty");
  }
  return fail(fmt::format("it has over {} lines", most_index_lines));
}

}  // namespace

Error cannot_write_in(const Path& folder, SystemError error) {
  return {fmt::format("cannot write the experiment in {}: {}", folder.native(), error.text()),
          "name another folder with --record"};
}

Result<> lock_index(const UniqueFd& index, const Path& folder) {
  if (::flock(index.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return {};
  return fail(fmt::format("another experiment is being written in {}", folder.native()),
              "name another folder with --record");
}

Result<IndexWriter> IndexWriter::create_in(const Path& folder, const ExperimentPlan& plan) {
  std::error_code unmade;
  std::filesystem::create_directories(folder, unmade);
  UniqueFd file{
      ::open((folder / experiment_index_name).c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
  if (!file) return fail(cannot_write_in(folder, {unmade ? unmade.value() : errno}));
  if (const auto locked = lock_index(file, folder); !locked) return fail(locked.error());
  if (::ftruncate(file.get(), 0) != 0) return fail(cannot_write_in(folder, {errno}));
  IndexWriter writer{folder, std::move(file)};
  if (const auto written = writer.append(index_line("experiment", plan)); !written)
    return fail(written.error());
  return writer;
}

Result<IndexWriter> IndexWriter::create(const std::optional<Path>& folder, const ExperimentPlan& plan) {
  if (folder) return create_in(*folder, plan);
  const auto name = fmt::format("{}-{}", dated_name(plan.id), plan.kind);
  std::optional<Error> first_error;
  for (const auto& parent : default_record_folders()) {
    const auto prepared = prepare_default_folder(parent / name);
    auto writer = prepared ? create_in(parent / name, plan) : fail(cannot_write_in(parent, prepared.error()));
    if (writer) return writer;
    if (!first_error) first_error = writer.error();
  }
  return fail(*first_error);
}

Result<> IndexWriter::append(const std::string& line) {
  return write_all(file_.get(), line).map_error([&](SystemError error) {
    return cannot_write_in(folder_, error);
  });
}

Result<> IndexWriter::add_run(const ExperimentRun& run) { return append(index_line("run", run)); }

Result<> IndexWriter::add_dropped(const std::vector<std::string>& records) {
  return append(index_line("dropped", DroppedRuns{records}));
}

Result<> IndexWriter::add_end(const ExperimentEnd& end) { return append(index_line("end", end)); }

Result<Experiment> read_index(const Path& folder) {
  const Path file = folder / experiment_index_name;
  UniqueFd opened{::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  Experiment experiment{.folder = folder};
  const auto parsed = opened ? parse_index({std::move(opened), longest_index_line}, experiment)
                             : fail(last_error().value().text());
  experiment.plan = without_secrets(std::move(experiment.plan));
  if (parsed) return experiment;
  return failed_to(
      "read the index " + file.native(),
      {parsed.error().what, "each record can still be judged by itself: gputare report FOLDER/*.jsonl"});
}

std::string record_name(std::size_t number, const RunPlace& place) {
  std::string label = place.label;
  std::erase_if(label, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; });
  return fmt::format("{:03}-{}{}{}", number, label, place.warmup ? "-warmup" : "", record_extension);
}

Result<Destination> Destination::reserve(const Path& folder) {
  Destination destination{folder};
  const Path index = folder / experiment_index_name;
  if (size_of_plain_file(index)) {
    destination.index_ = UniqueFd{::open(index.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
    if (!destination.index_ || ::faccessat(AT_FDCWD, folder.c_str(), W_OK, AT_EACCESS) != 0)
      return fail(cannot_write_in(folder, {errno}));
    if (const auto locked = lock_index(destination.index_, folder); !locked) return fail(locked.error());
  }
  return destination.survey().map([&] { return std::move(destination); });
}

Result<> Destination::survey() {
  auto name_of_a_run = Pattern::compile(names_of_runs);
  if (!name_of_a_run) return fail(name_of_a_run.error());
  const auto earlier = index_ ? read_index(folder_) : fail("there is none");
  std::set<std::string> listed;
  for (const ExperimentRun& run : earlier ? std::span{earlier->runs} : std::span<const ExperimentRun>{}) {
    listed.insert(run.record);
    holds_a_result_ = holds_a_result_ || (!run.dropped && !run.place.warmup);
  }
  earlier_records_.clear();
  for (const std::string& name : list_folder(folder_).value_or(std::vector<std::string>{})) {
    const Path file = folder_ / name;
    const auto size = size_of_plain_file(file);
    if (name == experiment_index_name && !earlier && size != 0) return fail(would_replace(file));
    const auto match = name_of_a_run->find(name, 0, {}).value_or(std::nullopt);
    // A run is listed once it has ended, so an experiment that was killed has one record more.
    const bool was_running = match && earlier && !earlier->end &&
                             parse_integer<std::size_t>(match->value) == earlier->runs.size() + 1;
    if ((listed.contains(name) || was_running) && size && (size == 0 || read_record_header(file))) {
      earlier_records_.push_back(name);
    } else if (match && size != 0) {
      return fail(would_replace(file));
    }
  }
  return {};
}

void Destination::remove_earlier_records() const {
  for (const std::string& name : earlier_records_) ::unlink((folder_ / name).c_str());
}

// All records arrive under hidden names first, so that a full disk costs the earlier experiment nothing.
Result<> Destination::copy_in(const Experiment& experiment) {
  const auto hidden = [&](const ExperimentRun& run) {
    return folder_ / fmt::format(".{}.{}", run.record, experiment.plan.id);
  };
  const auto index = read_file(experiment.folder / experiment_index_name, largest_index);
  SystemResult<> done = index.map([](const std::string& /*text*/) {});
  for (const ExperimentRun& run : experiment.runs)
    if (done) done = link_or_copy(experiment.folder / run.record, hidden(run));
  if (done) remove_earlier_records();
  for (const ExperimentRun& run : experiment.runs) {
    if (done && ::rename(hidden(run).c_str(), (folder_ / run.record).c_str()) != 0) done = last_error();
    if (!done) ::unlink(hidden(run).c_str());
  }
  if (done) done = ::ftruncate(index_.get(), 0) == 0 ? write_all(index_.get(), *index) : last_error();
  return done.map_error([&](SystemError error) { return cannot_write_in(folder_, error); });
}

Result<> Destination::receive(Experiment& experiment) {
  // The commands may have written files there meanwhile.
  if (auto copied = survey().and_then([&] { return copy_in(experiment); }); !copied) return copied;
  for (ExperimentRun& run : experiment.runs) {
    ::unlink((experiment.folder / run.record).c_str());
    run.summary.record = folder_ / run.record;
  }
  ::unlink((experiment.folder / experiment_index_name).c_str());
  ::rmdir(experiment.folder.c_str());
  experiment.folder = folder_;
  return {};
}

}  // namespace gputare
