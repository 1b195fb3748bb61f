// gputare-monitor: the HTTP server of `gputare monitor --listen`. It is a program of its own so that gputare
// needs no HTTP library, and so that what faces the network has no privilege and cannot reach a driver.

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <microhttpd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <map>
#include <memory>
#include <tuple>
#include <utility>

#include "base/os/link.hpp"
#include "base/text.hpp"
#include "commands/monitor/page_message.hpp"
#include "record/model/outcome.hpp"

namespace gputare::monitor {
namespace {

constexpr unsigned most_connections = 128;
constexpr std::size_t memory_of_a_connection = 16384;
constexpr unsigned idle_seconds = 120;
// While all connections are taken, a connection that has been open this long is closed to make room.
constexpr Seconds fair_turn = 250ms;
// A slow reader keeps its page in memory however many newer pages there are, so an answer has a time limit.
constexpr Seconds longest_answer = 10s;
constexpr uid_t nobody = 65534;

#if MHD_VERSION >= 0x00097002
using MhdResult = MHD_Result;
#else
using MhdResult = int;
#endif

/// The library counts references, so all connections share one copy of a page.
struct ReleaseResponse {
  void operator()(MHD_Response* response) const { MHD_destroy_response(response); }
};
using Response = std::unique_ptr<MHD_Response, ReleaseResponse>;

Response make_response(std::string body, const char* type = "text/plain; charset=utf-8") {
  Response response{MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY)};
  MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE, type);
  return response;
}

void drop_privileges() {
  if (::geteuid() == 0 && ::setgroups(0, nullptr) == 0 && ::setgid(nobody) == 0)
    std::ignore = ::setuid(nobody);
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  ::syscall(SYS_capset, &header, none.data());
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

class Server {
 public:
  explicit Server(Link link) : link_(std::move(link)) {
    MHD_add_response_header(only_get_.get(), "Allow", "GET, HEAD");
  }

  /// Serves until the link closes. Returns false if the library would not start.
  bool serve(int listener) {
    const std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon{
        MHD_start_daemon(MHD_USE_EPOLL, 0, nullptr, nullptr, on_request, this, MHD_OPTION_LISTEN_SOCKET,
                         listener, MHD_OPTION_CONNECTION_LIMIT, most_connections,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, memory_of_a_connection,
                         MHD_OPTION_CONNECTION_TIMEOUT, idle_seconds, MHD_OPTION_NOTIFY_CONNECTION,
                         on_connection, this, MHD_OPTION_NOTIFY_COMPLETED, on_answered, this, MHD_OPTION_END),
        MHD_stop_daemon};
    if (!daemon) return false;
    const int events = MHD_get_daemon_info(daemon.get(), MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    while (!link_.closed()) {
      // Until there is a page, the first scrapers wait in the socket's queue.
      std::array wanted{link_.interest(), pollfd{.fd = page_ ? events : -1, .events = POLLIN}};
      wait_for_any(wanted, after(BootClock::now(), patience(daemon.get())));
      if (wanted.front().revents != 0)
        while (auto message = link_.receive()) take_page(std::move(*message));
      if (page_) MHD_run(daemon.get());
      cut_off_laggards(BootClock::now());
    }
    return true;
  }

 private:
  struct Client {
    Time since;
    bool is_being_answered = false;
  };

  [[nodiscard]] bool is_full() const { return clients_.size() >= most_connections; }

  Seconds patience(MHD_Daemon* daemon) {
    const bool was_full = std::exchange(was_full_, is_full());
    MHD_UNSIGNED_LONG_LONG milliseconds = 1000;
    MHD_get_timeout(daemon, &milliseconds);
    // libmicrohttpd polls its listening socket again only in the MHD_run after the one that made room.
    if (was_full && !was_full_) return 0s;
    return std::min<Seconds>(static_cast<double>(milliseconds) * 1ms, is_full() ? fair_turn / 5 : 1s);
  }

  void take_page(std::string message) {
    const auto end = message.find(page_separator);
    const auto milliseconds = parse_integer<long>(std::string_view{message}.substr(0, end));
    if (!milliseconds || end == std::string::npos) return;
    message.erase(0, end + 1);
    std::ranges::replace(message, page_separator, '\n');
    page_ = make_response(std::move(message), "text/plain; version=0.0.4; charset=utf-8");
    good_until_ = after(BootClock::now(), *milliseconds * 1ms);
  }

  void cut_off_laggards(Time now) {
    for (const auto& [socket, client] : clients_)
      if (const auto age = now - client.since;
          (is_full() && age > fair_turn) || (client.is_being_answered && age > longest_answer))
        ::shutdown(socket, SHUT_RDWR);
  }

  MhdResult answer(MHD_Connection* connection, std::string_view path, std::string_view method) {
    const auto with = [&](unsigned status, const Response& response) {
      return MHD_queue_response(connection, status, response.get());
    };
    const Time now = BootClock::now();
    clients_[socket_of(connection)] = {now, true};
    if (method != "GET" && method != "HEAD") return with(MHD_HTTP_METHOD_NOT_ALLOWED, only_get_);
    if (path != "/metrics") return with(path == "/" ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND, signpost_);
    return now < good_until_ ? with(MHD_HTTP_OK, page_) : with(MHD_HTTP_SERVICE_UNAVAILABLE, too_old_);
  }

  static MhdResult on_request(void* server, MHD_Connection* connection, const char* path, const char* method,
                              const char* /*version*/, const char* /*body*/, std::size_t* body_size,
                              void** seen) {
    if (*body_size > 0) return MHD_NO;
    // An answer at the first call, which has only the headers, would close the connection.
    if (std::string_view{method} == "GET" && std::exchange(*seen, server) == nullptr) return MHD_YES;
    return static_cast<Server*>(server)->answer(connection, path, method);
  }

  static void on_answered(void* server, MHD_Connection* connection, void** /*seen*/,
                          MHD_RequestTerminationCode /*why*/) {
    auto& clients = static_cast<Server*>(server)->clients_;
    if (const auto client = clients.find(socket_of(connection)); client != clients.end())
      client->second.is_being_answered = false;
  }

  static void on_connection(void* server, MHD_Connection* connection, void** /*context*/,
                            MHD_ConnectionNotificationCode what) {
    auto& clients = static_cast<Server*>(server)->clients_;
    if (what == MHD_CONNECTION_NOTIFY_STARTED) {
      clients[socket_of(connection)] = {BootClock::now()};
    } else {
      clients.erase(socket_of(connection));
    }
  }

  Link link_;
  Response page_;
  Time good_until_;
  /// The connected clients, by socket.
  std::map<int, Client> clients_;
  bool was_full_ = false;

  Response signpost_ = make_response("This is gputare monitor. The metrics are at /metrics.\n");
  Response only_get_ = make_response("Only GET and HEAD are served.\n");
  Response too_old_ = make_response(
      "gputare monitor has stopped refreshing the metrics: it is stopped, or stuck on a file.\n");
};

int refuse(std::string_view message) {
  std::ignore = write_all(STDERR_FILENO, message);
  return exit_code::error;
}

int serve_for_the_monitor() {
  const int listener = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  auto link = Link::take_from_standard_input();
  if (!link)
    return refuse(
        "gputare-monitor: gputare starts this program itself\n  next: run gputare monitor --listen "
        "HOST:PORT\n");
  // The server ends when its link closes. It ignores signals so that, when the whole service is signalled,
  // the monitor ends first.
  for (const int signal : {SIGPIPE, SIGTERM, SIGINT, SIGHUP}) std::signal(signal, SIG_IGN);
  drop_privileges();
  return Server{std::move(*link)}.serve(listener)
             ? exit_code::ok
             : refuse("gputare-monitor: libmicrohttpd would not start\n");
}

}  // namespace
}  // namespace gputare::monitor

int main() { return gputare::monitor::serve_for_the_monitor(); }
