#include "node/keeper/daemon.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <grp.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <iterator>
#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "base/os/child_process.hpp"
#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/os/signals.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/keeper/changes.hpp"
#include "node/keeper/daemon_checks.hpp"
#include "node/keeper/journal.hpp"
#include "node/keeper/keeper.hpp"
#include "node/keeper/minder.hpp"
#include "node/keeper/queue_service.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/keeper/survey.hpp"
#include "node/keeper/view_service.hpp"
#include "node/lease/lease_files.hpp"
#include "node/process/procfs.hpp"
#include "node/process/slurm_job.hpp"
#include "record/codec/codec.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

/// Prints one line on standard error. The line is dropped if writing would block, since no restore may wait
/// for a log.
void log_line(std::string_view text) {
  pollfd writable{.fd = STDERR_FILENO, .events = POLLOUT};
  if (::poll(&writable, 1, 0) == 1 && writable.revents == POLLOUT)
    std::ignore = write_all(STDERR_FILENO, printable(text).substr(0, PIPE_BUF - 1) + '\n');
}

constexpr std::size_t longest_request = std::size_t{16} << 10U;
// A run ends its own hold at the site's limit, and can then say why. So the daemon waits this much longer.
constexpr Seconds time_to_give_way = 2s;

/// Calls `undo_entries`, and logs a line for each entry.
Result<> undo_and_log(const KeptNode& node, const std::vector<JournalFile>& files, std::string_view occasion,
                      const PermissionCheck& permits = {}, const EndCause& notice = {}) {
  auto outcome = undo_entries(node, files, permits, notice);
  for (const auto& file : files)
    if (!file_exists(file.path))
      log_line(fmt::format("{}: restored {}, locked by {}", occasion, file.gpu, describe_owner(file)));
  if (!outcome) log_line(fmt::format("{}: {}", occasion, outcome.error().what));
  return outcome;
}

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
          .and_then([&] { return check_no_other_user(node, gpu, client_); });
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
    for (const auto& made : locked->locks)
      log_line(fmt::format("{}: locked {} at {}, {}", who_, made.gpu, to_text(made.settings),
                           made.adopted ? "as its standing lock says" : end));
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

/// Serves one admitted client, in a process of its own. It sends a greeting, and receives the client's
/// descriptors and one request. A run's lock, or a view, then lasts until the client sends anything more or
/// leaves, or until a signal comes.
void serve_client(UniqueFd socket, const DaemonClient& client, const Open& setup, const DaemonRules& rules,
                  const SignalQueue& signals) {
  ClientSession{std::move(socket), client, rules, signals}.serve(setup);
}

constexpr std::size_t most_clients = 1024;
constexpr Seconds sweep_interval = 500ms;
constexpr Seconds retry_interval = 10s;

struct AllowedGroup {
  std::string name;
  /// The id is missing if the default group does not exist, and then only root is served.
  std::optional<unsigned> gid;
};

Result<AllowedGroup> find_group(const std::optional<std::string>& chosen) {
  AllowedGroup allowed{chosen.value_or("gputare")};
  const group* const found = ::getgrnam(allowed.name.c_str());
  allowed.gid = found != nullptr ? found->gr_gid : parse_integer<unsigned>(allowed.name);
  if (allowed.gid || !chosen) return allowed;
  return fail(fmt::format("there is no group '{}'", printable(*chosen)), "make it with groupadd");
}

struct Listener {
  /// The flock on this file makes this the only daemon on the socket.
  UniqueFd claim;
  UniqueFd socket;
};

Result<Listener> start_listening(const Path& path) {
  const auto refuse = [&](SystemError error) {
    return fail(fmt::format("cannot listen at {}: {}", path.native(), error.text()), "check --socket");
  };
  std::error_code shows_later;
  std::filesystem::create_directories(path.parent_path(), shows_later);
  UniqueFd claim{::open((path.native() + ".lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
  if (!claim) return refuse(last_error().value());
  if (::flock(claim.get(), LOCK_EX | LOCK_NB) != 0)
    return fail("another daemon is serving " + path.native(),
                "stop that one first, or give another --socket");
  if (std::filesystem::is_socket(path, shows_later)) ::unlink(path.c_str());
  auto socket = listen_at(path);
  if (!socket) return refuse(socket.error());
  return Listener{std::move(claim), std::move(*socket)};
}

/// The daemon's main process has one thread, loads no driver and reads nothing from a client. A child process
/// serves each client, so that no client can hold up or take down another.
class Daemon {
 public:
  Daemon(Open setup, DaemonRules rules, AllowedGroup group, Listener listener)
      : setup_(std::move(setup)),
        rules_(std::move(rules)),
        group_(std::move(group)),
        listener_(std::move(listener)) {}

  [[noreturn]] void serve() {
    publish_limits(setup_.socket, rules_.holds);
    log_line(fmt::format("listening at {}, for {}", setup_.socket,
                         group_.gid ? "root and the group " + group_.name
                                    : "root alone, since there is no group " + group_.name));
    for (Time next_sweep; !signals_.take();) {
      if (BootClock::now() >= next_sweep) next_sweep = sweep();
      std::array wanted{pollfd{.fd = listener_.socket.get(), .events = POLLIN}, signals_.interest()};
      wait_for_any(wanted, next_sweep);
      for (int pid = 0; (pid = ::waitpid(-1, nullptr, WNOHANG)) > 0;) children_.erase(pid);
      if (UniqueFd socket{::accept4(listener_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)})
        admit(std::move(socket));
    }
    ::_exit(stop() ? exit_code::ok : exit_code::restore_failed);
  }

 private:
  /// If the daemon is killed, the child gets SIGTERM, and so restores its settings.
  template <class Work>
  void start_child(std::optional<unsigned> client_uid, Work work) {
    const int daemon = ::getpid();
    const int pid = ::fork();
    if (pid < 0) log_line("cannot fork: " + last_error().value().text());
    if (pid > 0) children_[pid] = client_uid;
    if (pid != 0) return;
    listener_ = {};
    ::prctl(PR_SET_NAME, "gputare-keeper");
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() == daemon) work();
    ::_exit(0);
  }

  [[nodiscard]] bool is_member(const DaemonClient& client) const {
    return group_.gid && std::ranges::count(client.peer.groups, *group_.gid) > 0;
  }

  [[nodiscard]] std::optional<Error> objection_to(const DaemonClient& client) const {
    if (client.is_root) return std::nullopt;
    if (!is_member(client))
      return Error{
          "you are not in its group, " + group_.name,
          fmt::format("have an administrator add you to the group {}, and log in again", group_.name)};
    const auto own =
        std::ranges::count_if(children_, [&](const auto& child) { return child.second == client.peer.uid; });
    if (own >= rules_.connections_per_user || children_.size() >= most_clients)
      return Error{fmt::format("it has too many connections, {} of them yours", own),
                   "wait for some of your runs to end"};
    return std::nullopt;
  }

  void admit(UniqueFd socket) {
    auto peer = peer_credentials(socket.get());
    if (!peer) return;
    const DaemonClient client = DaemonClient::identify(std::move(*peer));
    if (const auto objection = objection_to(client)) {
      log_line(fmt::format("uid {}, pid {}: refused: {}", client.peer.uid, client.peer.pid, objection->what));
      const Reply refusal{
          .error = objection, .denied = true, .missing_group = is_member(client) ? std::nullopt : group_.gid};
      Link{std::move(socket)}.send(encode(Message{refusal}));
      return;
    }
    start_child(client.peer.uid, [&] { serve_client(std::move(socket), client, setup_, rules_, signals_); });
  }

  /// Only root's own entries count here, so that no forged entry sets the daemon to work.
  [[nodiscard]] std::vector<JournalFile> roots_entries() const {
    auto files = list_journal(setup_.state_dir);
    std::erase_if(files, [](const JournalFile& file) { return file.uid != 0; });
    return files;
  }

  /// Undoes what a killed keeper has left, and the locks that have ended or must give way. Returns the time
  /// of the next sweep.
  Time sweep() {
    std::erase_if(retry_at_, [](const auto& retry) { return BootClock::now() >= retry.second; });
    Seconds pause = sweep_interval;
    std::vector<JournalFile> due;
    auto files = roots_entries();
    if (const auto idle = idle_checks_.due(files); !idle.empty())
      start_child(std::nullopt, [&] {
        const KeptNode node{setup_};
        std::ignore = undo_and_log(node, check_idle_locks(node, idle), "idle");
      });
    for (auto& file : files) {
      if (const auto left = time_left(file); left > 0s) pause = std::min(pause, *left);
      if (!file.being_undone && is_abandoned(file) &&
          retry_at_.try_emplace({file.path, file.changed_at}, after(BootClock::now(), retry_interval)).second)
        due.push_back(std::move(file));
    }
    if (!due.empty())
      start_child(std::nullopt, [&] { std::ignore = undo_and_log(KeptNode{setup_}, due, "abandoned"); });
    return after(BootClock::now(), pause);
  }

  /// Standing locks end too, since their owners could not end them without the daemon.
  bool stop() {
    listener_.socket.reset();
    ::unlink(setup_.socket.c_str());
    withdraw_limits(setup_.socket);
    for (const auto& child : children_) ::kill(child.first, SIGTERM);
    const Time deadline = after(BootClock::now(), setup_.driver_timeout * 2);
    for (const auto& child : children_) reap(child.first, deadline);
    auto files = roots_entries();
    std::erase_if(files, [](const auto& file) { return !file.entry || file.entry->route != Route::daemon; });
    const bool none_stuck = std::erase_if(files, [](const JournalFile& file) { return file.held; }) == 0;
    const EndCause notice{"gputare daemon was stopped or restarted"};
    const bool restored =
        (files.empty() || undo_and_log(KeptNode{setup_}, files, "stopping", {}, notice)) && none_stuck;
    log_line(restored ? "stopped" : "stopped, and settings are left changed: run gputare restore as root");
    return restored;
  }

  Open setup_;
  DaemonRules rules_;
  AllowedGroup group_;
  Listener listener_;
  SignalQueue signals_{keepers_ending_signals};
  /// The children by PID, with the uid of the client that each serves.
  std::map<int, std::optional<unsigned>> children_;
  std::map<std::pair<Path, Seconds>, Time> retry_at_;
  IdleCheckTimer idle_checks_;
};

}  // namespace

Error serve_as_daemon(const Open& setup, const DaemonRules& rules) {
  if (::geteuid() != 0)
    return {"the daemon must run as root", "have an administrator run: systemctl enable --now gputare"};
  ::umask(022);
  auto group = find_group(rules.group);
  if (!group) return group.error();
  auto listener = start_listening(setup.socket);
  if (!listener) return listener.error();
  if (const auto journal = make_own_journal_folder(setup.state_dir); !journal)
    return {fmt::format("cannot write the journal in {}: {}", setup.state_dir, journal.error().text()),
            "mend that folder, or name another with --state-dir"};
  // The kubelet makes a state folder that only root can write to, and users must still be able to queue.
  make_shared_folder(leases_folder(setup.state_dir));
  Daemon{setup, rules, std::move(*group), std::move(*listener)}.serve();
}

}  // namespace gputare
