#include "commands/experiment/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <set>

#include "base/text.hpp"
#include "commands/experiment/index.hpp"
#include "judge/metrics/pattern.hpp"
#include "record/codec/folders.hpp"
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

std::string record_name(std::size_t number, const RunPlace& place) {
  std::string label = place.label;
  std::erase_if(label, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; });
  return fmt::format("{:03}-{}{}{}", number, label, place.warmup ? "-warmup" : "", record_extension);
}

Result<Destination> Destination::reservation(const Path& folder) {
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
