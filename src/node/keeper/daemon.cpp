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
#include <map>
#include <tuple>

#include "base/os/child_process.hpp"
#include "base/os/files.hpp"
#include "base/os/link.hpp"
#include "base/os/signals.hpp"
#include "base/text.hpp"
#include "node/keeper/daemon_checks.hpp"
#include "node/keeper/daemon_session.hpp"
#include "node/keeper/journal.hpp"
#include "node/keeper/keeper.hpp"
#include "node/keeper/minder.hpp"
#include "node/keeper/site_limits.hpp"
#include "node/keeper/survey.hpp"
#include "node/lease/lease_files.hpp"
#include "record/codec/codec.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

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
