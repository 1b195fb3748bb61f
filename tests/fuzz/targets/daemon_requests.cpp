// What a user may send to `gputare daemon`, and what the daemon makes of it before it touches a GPU.

#include <unistd.h>

#include "fuzz/target.hpp"
#include "node/keeper/daemon_checks.hpp"
#include "record/codec/codec.hpp"

namespace gputare::fuzz {
namespace {

constexpr unsigned clients_uid = 4321;

bool is_within(const auto& value, const auto& bounds) {
  return !value || (*value >= *bounds.least && *value <= *bounds.most);
}

void check_lock_request(const Lock& wanted, const DaemonRules& rules) {
  const DaemonClient client{{.pid = ::getpid(), .uid = clients_uid}};
  const auto lock = vet_lock(wanted, client, rules);
  if (!lock) {
    require_printable(lock.error().error.what);
    return;
  }
  require(lock->uid == clients_uid, "a lock is in its client's name");
  require(is_plain_id(lock->run_id), "its id is safe in a file's name");
  require(lock->owner_pid > 0, "its owner is a process");
  require(lock->job_id || lock->until != Until::job_ends, "no lock waits for the end of no job");
  require(lock->duration.value_or(1s) > 0s, "its end lies ahead");
  if (!rules.holds.longest) return;

  require(lock->until == Until::run_ends || (lock->duration && lock->duration <= rules.holds.longest),
          "it lasts no longer than the site allows");
  const GpuSettings& settings = lock->settings;
  require(!settings.vboost, "it sets only what the site allows");
  const auto bounded = check_bounds(settings, settings, rules);
  if (!bounded) require_helpful(bounded.error().error);
  require(!bounded || (is_within(settings.clock, rules.clock) &&
                       is_within(settings.memory_clock, rules.memory_clock) &&
                       is_within(settings.power_limit, rules.power_limit)),
          "and only within its bounds");
}

void check_daemon_request(std::string_view line) {
  if (const auto message = decode_message(line)) {
    const auto again = decode_message(encode(*message));
    require(again && encode(*again) == encode(*message), "an answer reads back as it was written");
  }
  const auto request = decode_request(line);
  if (!request) {
    require_printable(request.error().what);
    return;
  }
  const auto written = encode(*request);
  const auto again = decode_request(written);
  require(again && encode(*again) == written, "a request reads back as it was written");
  require(written.find('\n') == std::string::npos, "it is one line");
  const auto* const lock = std::get_if<Lock>(&request->body);
  if (lock == nullptr) return;
  check_lock_request(*lock, {});
  check_lock_request(*lock,
                     {.allowed = {SettingKind::clock, SettingKind::memory_clock, SettingKind::power_limit},
                      .clock = {Megahertz{900}, Megahertz{1500}},
                      .memory_clock = {Megahertz{1000}, Megahertz{2000}},
                      .power_limit = {Watts{200}, Watts{400}},
                      .holds = {.longest = 2h}});
}

Texts daemon_request_seeds() {
  const GpuSettings several{
      .named_clock = NamedClock::max, .memory_clock = Megahertz{1593}, .power_limit = Watts{300}};
  return {
      encode(Request{
          1, Lock{{"GPU-a"}, {.clock = Megahertz{1410}}, "r1", Until::job_ends, "7", 1h, 1h, false, 2, 0}}),
      encode(Request{1, Lock{{"GPU-a", "GPU-b"}, several, "r2"}}),
      encode(Request{1, Lock{{"GPU-a"}, {.vboost = 1}, "r3", Until::restore}}),
      encode(Request{2, Recover{{"GPU-a"}, true, "7"}}),
      encode(Request{1, OpenView{{"GPU-a", "GPU-b"}}}),
      encode(Request{1, JoinQueue{{"GPU-a"}, "2049:17"}}),
      encode(Request{3, Open{}}),
      encode(Request{4, Watch{}}),
      encode(Request{5, ApplyLoad{}}),
      encode(Message{Reply{1, Error{"no", "ask"}, true}}),
      encode(Message{Heartbeat{{{"GPU-a", "a call", 2s}}}})};
}

const Registration daemon_requests{[] {
  return Target{"daemon_requests",
                check_daemon_request,
                daemon_request_seeds,
                {"release", "profile", "examine", "open-load", "end-load", "crashed_in", "[[[[[[[["},
                500};
}};

}  // namespace
}  // namespace gputare::fuzz
