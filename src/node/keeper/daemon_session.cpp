#include "node/keeper/daemon_session.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <iterator>
#include <set>
#include <tuple>

#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/keeper/changes.hpp"
#include "node/keeper/journal.hpp"
#include "node/keeper/queue_service.hpp"
#include "node/keeper/survey.hpp"
#include "node/keeper/view_service.hpp"
#include "node/lease/lease_files.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_request = std::size_t{16} << 10U;
// A run ends its own hold at the site's limit, and can then say why. So the daemon waits this much longer.
constexpr Seconds time_to_give_way = 2s;

class ClientSession {
 public:
  ClientSession(UniqueFd socket, const DaemonClient& client, const DaemonRules& rules,
                const SignalQueue& signals)
      : link_(std::move(socket), longest_request), client_(client), rules_(rules), signals_(signals) {}

  void serve(const Open& setup) {
    reply({});
    const auto request = read_request();
    if (!request && has_left_silently_) return;
    if (!request) return reply(final_failure(request.error()));
    id_ = request->id;
    if (const auto* const wanted = std::get_if<Lock>(&request->body)) return lock(KeptNode{setup}, *wanted);
    if (const auto* const wanted = std::get_if<Recover>(&request->body))
      return recover(KeptNode{setup}, *wanted);
    if (const auto* const wanted = std::get_if<OpenView>(&request->body))
      return view(KeptNode{setup}, *wanted);
    if (const auto* const wanted = std::get_if<JoinQueue>(&request->body)) return queue(setup, *wanted);
    reply(final_failure({"the daemon takes only the requests lock, recover, view and join-queue"}));
  }

 private:
  void reply(const ChangeResult<>& outcome) {
    Reply reply{id_};
    if (!outcome) {
      reply = {id_, outcome.error().error, outcome.error().denied};
      log_line(fmt::format("{}: refused: {}", who_, reply.error->what));
    }
    link_.send(encode(Message{std::move(reply)}));
  }

  void post(Event::Body body) {
    link_.send(encode(Event{.time = BootClock::now(), .body = std::move(body)}));
  }

  /// Returns false at the deadline, and when the daemon is stopping.
  bool await_input(Time deadline) {
    while (BootClock::now() < deadline) {
      std::array wanted{link_.interest(), signals_.interest()};
      wait_for_any(wanted, deadline);
      link_.flush();
      if (wanted[1].revents != 0) return false;
      if ((wanted[0].revents & ~POLLOUT) != 0) return true;
    }
    return false;
  }

  Result<std::string> read_line(Time deadline) {
    while (true) {
      if (auto line = link_.receive()) return std::move(*line);
      if (link_.closed()) return fail("the request is too long, or cut short");
      if (!await_input(deadline)) return fail("no request came in time, or the daemon is stopping");
    }
  }

  Result<Request> read_request() {
    const Time deadline = after(BootClock::now(), rules_.idle_timeout);
    if (!await_input(deadline)) return fail("no request came in time, or the daemon is stopping");
    auto descriptors = receive_descriptors(link_.interest().fd);
    has_left_silently_ = !descriptors && descriptors.error().code == ECONNRESET;
    if (!descriptors) return fail("no descriptors came first: " + descriptors.error().text());
    descriptors_ = std::move(*descriptors);
    return read_line(deadline).and_then([](const std::string& line) {
      return decode_request(line).map_error(
          [](const Error& error) { return Error{"the request is malformed: " + error.what}; });
    });
  }

  /// This also closes the client's descriptors. Closing a descriptor of the client's choice may hang, so it
  /// is done before any change.
  std::vector<std::string> take_proof(const KeptNode& node, const std::vector<std::string>& gpus) {
    const std::set<std::string> distinct{gpus.begin(), gpus.end()};
    return proven_gpus(node, {distinct.begin(), distinct.end()}, std::exchange(descriptors_, {}));
  }

  PermissionCheck make_permission_check(const KeptNode& node, const std::vector<std::string>& proven,
                                        const std::optional<GpuSettings>& asked) {
    if (client_.is_root) return {};
    return [this, &node, proven, asked](const OpenGpu& gpu, const std::optional<GpuSettings>& settings,
                                        const SettingsUndo& now) {
      if (std::ranges::count(proven, gpu.info.uuid) == 0)
        return ChangeResult<>{
            deny(fmt::format("you have not shown that you can open {}, the device of {}",
                             node.device_file(gpu.info.uuid).value_or("its file").native(), label(gpu.info)),
                 "choose a GPU that this job or container was given")};
      const GpuSettings& baseline = node.setup().baseline;
      return (asked ? check_bounds(*asked, *settings, rules_) : check_reset(settings, rules_, baseline))
          .and_then([&] {
            return check_sites_power_limit(settings.value_or(GpuSettings{}), now, rules_, baseline);
          })
          .and_then([&] { return check_no_other_user(node, gpu, client_, rules_); });
    };
  }

  void lock(const KeptNode& node, const Lock& wanted) {
    const auto request = vet_lock(wanted, client_, rules_);
    if (!request) return reply(tl::make_unexpected(request.error()));
    const auto proven = take_proof(node, request->gpus);
    const auto is_proven = [&](const std::string& gpu) { return std::ranges::count(proven, gpu) > 0; };
    if (client_.is_guest && !std::ranges::all_of(request->gpus, is_proven))
      return reply(deny(unproven_gpu_error().what, unproven_gpu_error().next_step));
    const PermissionCheck permits = make_permission_check(node, proven, request->settings);
    auto leftovers = find_due(node.setup().state_dir, {request->gpus}, {}).files;
    std::erase_if(leftovers, [](const JournalFile& file) { return file.uid != 0; });
    std::ignore = undo_and_log(node, leftovers, "abandoned");  // The lock names what is still in its way.

    Changes changes{node, client_.is_guest};
    const auto locked = changes.lock(*request, Route::daemon, permits);
    if (!locked) {
      if (locked.error().changed) post(Released{error_of(changes.restore())});
      return reply(tl::make_unexpected(locked.error()));
    }
    const auto end = fmt::format("until {}{}{}", name_of(request->until),
                                 request->job_id ? ", in job " + *request->job_id : "",
                                 request->duration ? ", for " + to_text(*request->duration) : "");
    for (const auto& made : locked->locks) {
      const bool may_erase = client_.is_guest && made.earlier_lock == EarlierLock::unseen;
      log_line(
          fmt::format("{}: locked {} at {}, {}{}", who_, made.gpu, to_text(made.settings),
                      made.adopted ? "as its standing lock says" : end,
                      may_erase ? "; without a [baseline], a lock from outside gputare may be erased" : ""));
    }
    post(*locked);
    reply({});
    if (changes.holds_settings()) hold(changes, *locked);
  }

  void hold(Changes& changes, const Locked& locked) {
    const auto longest = client_.is_root ? std::nullopt : rules_.holds.longest;
    const Time deadline = longest ? after(BootClock::now(), *longest + time_to_give_way) : Time::max();
    const bool asked = read_line(deadline).has_value();
    const auto restored = changes.restore();
    if (!restored) log_line(fmt::format("{}: {}", who_, restored.error().what));
    for (const auto& made : locked.locks)
      if (restored && !made.adopted) log_line(fmt::format("{}: restored {}", who_, made.gpu));
    post(Released{error_of(restored)});
    if (asked) reply({});
  }

  void recover(const KeptNode& node, const Recover& request) {
    auto due = find_due(node.setup().state_dir, request, client_.asker());
    std::vector<std::string> gpus;
    std::ranges::transform(due.files, std::back_inserter(gpus), &JournalFile::gpu);
    const auto proven = take_proof(node, gpus);
    // A guest hears only of what it may undo. One that has the state folder finds the rest there.
    if (client_.is_guest) {
      std::erase_if(due.files,
                    [&](const JournalFile& file) { return std::ranges::count(proven, file.gpu) == 0; });
      due.refusal = {};
    }
    auto outcome = undo_and_log(node, due.files, who_, make_permission_check(node, proven, std::nullopt),
                                {.asker = client_.peer.uid});
    if (!due.refusal) add_failure(outcome, due.refusal.error());
    reply(outcome ? ChangeResult<>{} : final_failure(outcome.error()));
  }

  void view(const KeptNode& node, const OpenView& request) {
    const std::set<std::string> distinct{request.gpus.begin(), request.gpus.end()};
    if (distinct.size() != request.gpus.size() || distinct.size() > most_descriptors)
      return reply(
          final_failure({fmt::format("the request needs at most {} GPUs, each once", most_descriptors)}));
    auto channels = open_view_channels(node, request.gpus, take_proof(node, request.gpus), client_, rules_);
    if (!channels) return reply(final_failure(channels.error()));
    reply({});
    if (read_line(after(BootClock::now(), rules_.idle_timeout)) &&
        send_descriptors(link_.interest().fd, *channels)) {
      channels->clear();
      std::ignore = read_line(Time::max());
    }
    ::_exit(0);  // The channels' threads may be inside the driver, so nothing is torn down.
  }

  void queue(const Open& setup, const JoinQueue& request) {
    // This is no fault of the client's, so it is not logged.
    if (request.leases_id == leases_id(setup.state_dir))
      return link_.send(encode(Message{Reply{id_, Error{JoinQueue::needless}, true}}));
    const auto step = slurm_step_of("/proc", client_.peer.pid);
    const QueueGuest guest{.process = identify(client_.peer.pid),
                           .uid = client_.peer.uid,
                           .job_id = step ? std::optional{step->job} : std::nullopt,
                           .gpus = take_proof(KeptNode{setup}, request.gpus)};
    if (guest.gpus.empty()) return reply(final_failure(unproven_gpu_error()));
    reply({});
    stand_in_queue(link_, setup.state_dir, guest, signals_);
  }

  Link link_;
  const DaemonClient& client_;
  const DaemonRules& rules_;
  const SignalQueue& signals_;
  std::string who_ = client_.describe();
  std::vector<UniqueFd> descriptors_;
  int id_ = 0;
  /// The client wanted only the greeting, as a probe does.
  bool has_left_silently_ = false;
};

}  // namespace

void serve_client(UniqueFd socket, const DaemonClient& client, const Open& setup, const DaemonRules& rules,
                  const SignalQueue& signals) {
  ClientSession{std::move(socket), client, rules, signals}.serve(setup);
}

Result<> undo_and_log(const KeptNode& node, const std::vector<JournalFile>& files, std::string_view occasion,
                      const PermissionCheck& permits, const EndCause& notice) {
  auto outcome = undo_entries(node, files, permits, notice);
  for (const auto& file : files)
    if (!file_exists(file.path))
      log_line(fmt::format("{}: restored {}, locked by {}", occasion, file.gpu, describe_owner(file)));
  if (!outcome) log_line(fmt::format("{}: {}", occasion, outcome.error().what));
  return outcome;
}

void log_line(std::string_view text) {
  pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&writable, 1, 0) == 1 && writable.revents == POLLOUT)
    std::ignore = write_all(STDERR_FILENO, printable(text).substr(0, PIPE_BUF - 1) + '\n');
}

}  // namespace gputare
