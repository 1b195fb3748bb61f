#include "session/workload/marks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "base/os/link.hpp"
#include "base/os/scratch_file.hpp"
#include "base/text.hpp"
#include "node/process/procfs.hpp"
#include "session/workload/run_socket.hpp"

namespace gputare {
namespace {

/// This leaves room for the flags ahead of a name.
constexpr std::size_t longest_line = longest_phase_name + 128;
constexpr std::size_t most_lines = 100'000;
/// A time that is out of place by less than this is moved without a warning.
constexpr Seconds harmless_error = 100ms;
constexpr std::string_view marks_service = "gputare-marks";
/// Closing an inotify descriptor takes some milliseconds, which a short run is spared. Until this time, and
/// where the user has too many inotify descriptors, the file is polled.
constexpr Seconds time_before_inotify = 100ms;
constexpr Seconds time_between_reads = 5ms;
constexpr Seconds time_for_the_path = 10s;

/// This never creates the file, since a missing file belonged to a run that is over, or is on another node.
UniqueFd open_marks(const std::string& path) {
  return UniqueFd{::open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)};
}

Result<UniqueFd> ask_for_marks(UniqueFd socket) {
  Link supervisor{std::move(socket)};
  const Time deadline = after(BootClock::now(), time_for_the_path);
  while (!supervisor.closed() && BootClock::now() < deadline) {
    std::array wanted{supervisor.interest()};
    wait_for_any(wanted, deadline);
    const auto path = supervisor.receive();
    if (!path) continue;
    if (UniqueFd file = open_marks(*path)) return file;
    return fail(fmt::format("cannot open {}: {}", *path, last_error().value().text()));
  }
  return fail("the run's gputare does not answer", "it is stopped, or is another user's; see gputare status");
}

}  // namespace

MarksFile::MarksFile(const std::string& run_id, ProcessId owner)
    : path_(temporary_folder() / (std::string{marks_file_prefix} + run_id)),
      watch_from_(after(BootClock::now(), time_before_inotify)) {
  // When a whole job is killed, nothing is left to remove its marks file, so the next run does that.
  remove_abandoned_scratch_files(marks_file_prefix);
  file_ = create_scratch_file(path_);
  if (!file_) return;
  if (auto socket = listen_for_run(marks_service, owner)) socket_ = std::move(*socket);
}

MarksFile::~MarksFile() {
  if (file_) ::unlink(path_.c_str());
}

std::vector<pollfd> MarksFile::interests() const {
  return {{.fd = overflow_ ? -1 : changes_.get(), .events = POLLIN}, {.fd = socket_.get(), .events = POLLIN}};
}

Time MarksFile::deadline() const {
  return file_ && !changes_ && !overflow_ ? after(BootClock::now(), time_between_reads) : Time::max();
}

void MarksFile::watch_when_due() {
  if (!file_ || BootClock::now() < watch_from_) return;
  watch_from_ = Time::max();
  changes_ = UniqueFd{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  if (::inotify_add_watch(changes_.get(), path_.c_str(), IN_MODIFY) < 0) changes_.reset();
}

// A shell's > in place of >> starts the file anew. To notice that, each read also covers the end of the
// previous read, in one call that no write can come between.
bool MarksFile::read_more() {
  std::array<char, 16 * longest_phase_name> block{};
  const auto count =
      TEMP_FAILURE_RETRY(::pread(file_.get(), block.data(), block.size(), static_cast<off_t>(tail_offset_)));
  if (count < 0) return false;
  const std::string_view bytes{block.data(), static_cast<std::size_t>(count)};
  if (!bytes.starts_with(tail_)) {
    was_overwritten_ = true;
    tail_offset_ = 0;
    tail_.clear();
    unread_.clear();
    return true;
  }
  const auto added = bytes.substr(tail_.size());
  unread_ += added;
  const std::size_t passed = bytes.size() - std::min(bytes.size(), longest_phase_name);
  tail_offset_ += passed;
  tail_ = bytes.substr(passed);
  return !added.empty();
}

Time MarksFile::time_of(const TimedMark& mark) {
  const Time now = BootClock::now();
  const Seconds age = mark.unix_time ? unix_now() - *mark.unix_time : 0s;
  const Seconds possible = std::clamp<Seconds>(age, 0s, now - latest_);
  had_a_wrong_time_ = had_a_wrong_time_ || std::chrono::abs(age - possible) > harmless_error;
  latest_ = std::max(latest_, after(now, -possible));
  return latest_;
}

// What the last attempt reported, under its own name or a longer one, goes with it.
void MarksFile::begin_attempt(const std::string& phase) {
  const auto [last, is_first] = attempts_.try_emplace(phase, lines_taken_);
  if (is_first) return;
  const std::size_t began = std::exchange(last->second, lines_taken_);
  for (auto value = values_.lower_bound(phase); value != values_.end() && value->first.starts_with(phase);) {
    const bool is_its_own = value->first == phase || value->first[phase.size()] == '/';
    value = is_its_own && value->second.first > began ? values_.erase(value) : std::next(value);
  }
}

std::vector<Metric> MarksFile::metrics() const {
  std::map<std::size_t, const ReportedValue*> by_line;
  for (const auto& [name, value] : values_) by_line.emplace(value.first, &value.second);
  std::vector<Metric> metrics;
  metrics.reserve(by_line.size());
  for (const auto& [line, value] : by_line) metrics.push_back(metric_of(*value));
  return metrics;
}

void MarksFile::take_lines(std::vector<Event>& marks) {
  for (std::string_view rest = unread_;;) {
    const auto end = rest.find('\n');
    const auto line = rest.substr(0, end);
    const bool is_whole = end != std::string_view::npos;
    overflow_ = line.size() > (line.starts_with("--") ? longest_line : longest_phase_name) ||
                (is_whole && ++lines_taken_ > most_lines);
    if (overflow_ || !is_whole) {
      unread_.erase(0, unread_.size() - rest.size());
      return;
    }
    if (const auto text = trim(without_byte_order_mark(line)); !text.empty()) {
      MarkLine parsed = parse_mark_line(text);
      if (auto* const timed = std::get_if<TimedMark>(&parsed)) {
        if (timed->mark.is_again.value_or(false) && timed->mark.phase) begin_attempt(*timed->mark.phase);
        marks.push_back({time_of(*timed), {}, std::move(timed->mark)});
      } else {
        const auto& value = std::get<ReportedValue>(parsed);
        values_[value.name] = {lines_taken_, value};
      }
    }
    rest.remove_prefix(end + 1);
  }
}

std::vector<Event> MarksFile::take() {
  watch_when_due();
  if (const UniqueFd caller = accept_own_user(socket_)) {
    const std::string line = path_.native() + '\n';
    ::send(caller.get(), line.data(), line.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  std::array<char, 4096> notices{};
  std::ignore = ::read(changes_.get(), notices.data(), notices.size());

  std::vector<Event> marks;
  while (file_ && !overflow_ && read_more()) take_lines(marks);
  return marks;
}

std::vector<Error> MarksFile::warnings() const {
  std::vector<Error> warnings;
  if (overflow_)
    warnings.push_back(
        {fmt::format("$GPUTARE_MARKS takes {} lines of up to {} bytes, so the rest is left out", most_lines,
                     longest_phase_name)});
  if (was_overwritten_)
    warnings.push_back({"$GPUTARE_MARKS was overwritten, which loses a mark if the next follows at once",
                        "append to it: >> in place of >"});
  if (had_a_wrong_time_)
    warnings.push_back(
        {"a mark's own time lay in the future or before the previous mark, so it was moved to the nearest "
         "time that does not",
         "give --at a Unix time in seconds, by the clock of the host where gputare runs"});
  return warnings;
}

Result<bool> send_mark(const MarkLine& line) {
  UniqueFd file = open_marks(environment_variable("GPUTARE_MARKS").value_or(""));
  for (const ProcessId& owner : file ? std::vector<ProcessId>{} : own_lineage()) {
    UniqueFd socket = connect_to_run(marks_service, owner);
    if (!socket) continue;
    auto asked = ask_for_marks(std::move(socket));
    if (!asked) return fail(asked.error());
    file = std::move(*asked);
    break;
  }
  if (!file) return false;
  const auto written = write_all(file.get(), to_text(line) + '\n');
  if (!written)
    return fail("cannot write the mark: " + written.error().text(), "make room in $TMPDIR or /tmp");
  return true;
}

}  // namespace gputare
