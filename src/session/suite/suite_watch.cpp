#include "session/suite/suite_watch.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>

#include "base/os/scratch_file.hpp"
#include "base/text.hpp"
#include "judge/metrics/meaning.hpp"

namespace gputare {
namespace {

constexpr std::string_view suite_file_prefix = "gputare-suite-";
constexpr const char* name_of_a_lost_suite = "suite";

/// The pipe is open for writing too, so that it never ends, and the suite never waits to open it.
UniqueFd create_scratch_pipe(const Path& path) {
  while (::mkfifo(path.c_str(), S_IRUSR | S_IWUSR) == 0) {
    UniqueFd pipe{::open(path.c_str(), O_RDWR | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
    if (pipe) ::flock(pipe.get(), LOCK_EX);
    // Until it is locked, another run may take it for an abandoned one.
    if (file_exists(path)) return pipe;
  }
  return {};
}

}  // namespace

SuiteWatch::SuiteWatch(Suite& suite, std::span<const std::string> only, const std::string& run_id)
    : suite_(suite), only_(only.begin(), only.end()) {
  std::error_code no_folder;
  path_ =
      std::filesystem::absolute(temporary_folder(), no_folder) / (std::string{suite_file_prefix} + run_id);
}

SuiteWatch::~SuiteWatch() {
  if (pipe_) ::unlink(path_.c_str());
}

Result<Suite::Launch> SuiteWatch::begin() {
  remove_abandoned_scratch_files(suite_file_prefix);
  pipe_ = create_scratch_pipe(path_);
  if (!pipe_)
    return fail(fmt::format("cannot create the pipe {}: {}", path_.native(), last_error().value().text()),
                "set TMPDIR to a local folder that can be written");
  return suite_.begin(path_, only_);
}

std::vector<Event> SuiteWatch::take_marks(Time start, Time end) {
  std::vector<Suite::Boundary> boundaries;
  std::array<char, 16'384> block{};
  for (ssize_t count = 0; (count = ::read(pipe_.get(), block.data(), block.size())) > 0;)
    std::ranges::move(suite_.follow({block.data(), static_cast<std::size_t>(count)}),
                      std::back_inserter(boundaries));
  if (boundaries.empty()) return {};
  const Time now = std::min(BootClock::now(), end);

  // Where several cases are reported at once, the later ones were over in an instant, as a failed case is. So
  // the first gets the time, and each of the others one tick of the clock.
  std::erase_if(boundaries, [&](const Suite::Boundary& name) { return !name || !is_wanted(*name); });
  constexpr BootClock::duration tick{1};
  std::vector<Event> marks;
  marks.reserve(boundaries.size() + 1);
  Time at = std::max(last_boundary_, start);
  for (auto left = std::ssize(boundaries); Suite::Boundary & name : boundaries) {
    marks.push_back({at, {}, Marked{std::move(name)}});
    at = std::max(at, now - --left * tick);
  }
  marks.push_back({now, {}, Marked{}});
  last_boundary_ = now;
  return marks;
}

std::vector<Metric> SuiteWatch::end(std::vector<Error>& warnings) {
  const auto figures = suite_.figures();
  std::vector<Metric> metrics = figures.value_or(std::vector<Metric>{});
  const auto unasked = std::erase_if(metrics, [&](const Metric& metric) { return !is_wanted(metric.name); });
  CaseNames names;
  for (Metric& metric : metrics) {
    interpret(metric);
    names.insert(metric.name);
  }
  std::ranges::move(suite_.end(names), std::back_inserter(warnings));

  if (unasked > 0 && suite_.merges())
    warnings.push_back({fmt::format("the suite also ran {} again, whose earlier figures stand",
                                    counted(unasked, "other case"))});
  if (figures) return metrics;
  if (!only_.empty()) {
    warnings.push_back({"the suite reported none of the cases that it was to run again", "see its output"});
    return {};
  }
  return {{.name = name_of_a_lost_suite, .error = figures.error(), .flaw = Flaw::unfinished_work}};
}

}  // namespace gputare
