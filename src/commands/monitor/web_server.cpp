#include "commands/monitor/web_server.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <memory>

#include "base/os/child_process.hpp"
#include "commands/monitor/page_message.hpp"

namespace gputare::monitor {
namespace {

constexpr Seconds time_for_the_server_to_end = 1s;

std::string with_port(const std::string& host, std::string_view port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

const char* mend_for(SystemError error) {
  if (error.code == EADDRINUSE)
    return "stop what has that port (ss -ltnp names it; dcgm-exporter uses 9400), or choose another with "
           "--listen";
  return error.code == EACCES ? "choose a port above 1023"
                              : "give one of this host's addresses, or 0.0.0.0 for all";
}

SystemResult<UniqueFd> listen_on(const addrinfo& address) {
  UniqueFd socket{::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  const int yes = 1;
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::bind(socket.get(), address.ai_addr, address.ai_addrlen) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    return last_error();
  return socket;
}

Result<UniqueFd> open_port(const ListenAddress& address) {
  const auto port = std::to_string(address.port);
  const auto action = "listen on " + with_port(address.host, port);
  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(address.host.c_str(), port.c_str(), &wanted, &found); error != 0)
    return failed_to(action, {::gai_strerror(error), mend_for({})});
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{found, ::freeaddrinfo};
  // "localhost" gives ::1 first, and many clients try only 127.0.0.1.
  const addrinfo* chosen = found;
  for (const addrinfo* each = found; each != nullptr && chosen->ai_family != AF_INET; each = each->ai_next)
    if (each->ai_family == AF_INET) chosen = each;
  auto socket = listen_on(*chosen);
  if (!socket) return failed_to(action, {socket.error().text(), mend_for(socket.error())});
  return std::move(*socket);
}

std::string url_of(const UniqueFd& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getsockname(socket.get(), address, &length);
  ::getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                NI_NUMERICHOST | NI_NUMERICSERV);
  return fmt::format("http://{}/metrics", with_port(host.data(), port.data()));
}

Result<Path> find_server() {
  Path beside = Path{read_link("/proc/self/exe").value_or("")}.parent_path() / server_program;
  if (beside.is_absolute() && ::access(beside.c_str(), X_OK) == 0) return beside;
  if (auto on_path = find_program(server_program)) return std::move(*on_path);
  return fail(fmt::format("--listen needs the program {}, which is neither beside gputare nor on PATH",
                          server_program),
              "install it (it is built where libmicrohttpd's headers are), or use --textfile FILE, which "
              "needs nothing");
}

}  // namespace

Result<WebServer> WebServer::start(const ListenAddress& address) {
  const auto program = find_server();
  if (!program) return fail(program.error());
  const auto socket = open_port(address);
  if (!socket) return fail(socket.error());

  const auto refuse = [](SystemError cause) {
    return failed_to(fmt::format("start {}", server_program),
                     {cause.text(), "check the limits on processes and open files (ulimit -a)"});
  };
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return refuse({errno});
  UniqueFd ours{ends[0]};
  const UniqueFd theirs{ends[1]};
  std::vector<std::string> environment;
  for (char** variable = environ; *variable != nullptr; ++variable) environment.emplace_back(*variable);
  const auto pid =
      start_detached({*program}, std::move(environment), {theirs.get(), socket->get(), STDERR_FILENO});
  if (!pid) return refuse(pid.error());
  return WebServer{{*pid, Link{std::move(ours)}}, url_of(*socket)};
}

void WebServer::publish(std::string page, Seconds good_for) {
  if (process_.link.backlog() > 0) return;
  std::ranges::replace(page, '\n', page_separator);
  process_.link.send(fmt::format("{}{}{}", std::llround(good_for / 1ms), page_separator, page));
}

Result<> WebServer::step() {
  process_.link.flush();
  if (process_.link.receive() || !process_.link.closed()) return {};
  const auto status = reap(process_.pid, after(BootClock::now(), time_for_the_server_to_end));
  return fail(
      fmt::format("{} {}", server_program, status ? describe_ending(*status) : "has gone"),
      "if nobody killed it, check that libmicrohttpd is installed, and look in dmesg for a lack of memory");
}

void WebServer::stop() {
  process_.link.hang_up();
  reap(process_.pid, after(BootClock::now(), time_for_the_server_to_end));
}

}  // namespace gputare::monitor
