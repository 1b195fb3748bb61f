#include "node/process/listeners.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_socket_table = std::size_t{16} << 20U;

/// The uid of each socket, by what a descriptor's link to it reads: "socket:[INODE]".
using Sockets = std::map<std::string, unsigned>;

Sockets listening_sockets(const Path& procfs, int port) {
  constexpr std::size_t address = 1, state = 3, uid = 7, inode = 9;
  constexpr std::string_view listening = "0A";
  const std::string ending = fmt::format(":{:04X}", port);
  Sockets sockets;
  for (const char* const table : {"net/tcp", "net/tcp6"}) {
    const std::string text = read_file(procfs / table, longest_socket_table).value_or("");
    for (const std::string_view line : split(text, '\n')) {
      auto cells = split(line, ' ');
      std::erase(cells, "");
      if (cells.size() > inode && cells[state] == listening && cells[address].ends_with(ending))
        sockets.emplace(fmt::format("socket:[{}]", cells[inode]),
                        parse_integer<unsigned>(cells[uid]).value_or(0));
    }
  }
  return sockets;
}

bool holds_one_of(const Path& procfs, int pid, const Sockets& sockets) {
  const Path folder = procfs / std::to_string(pid) / "fd";
  return std::ranges::any_of(
      list_folder(folder).value_or(std::vector<std::string>{}),
      [&](const std::string& fd) { return sockets.contains(read_link(folder / fd).value_or("")); });
}

}  // namespace

Result<std::vector<int>> find_listeners(const Path& procfs, int port) {
  const Sockets sockets = listening_sockets(procfs, port);
  if (sockets.empty())
    return fail(
        fmt::format("nothing listens on port {}", port),
        "wait until the server is up; one that the command starts needs no --own, and one in a container is "
        "named by --own container:NAME");
  std::vector<int> pids;
  for (const ProcessStat& process : read_all_stats(procfs)) {
    // systemd keeps a socket that it has handed to a service, and unrelated processes descend from it.
    if (process.name != "systemd" && holds_one_of(procfs, process.id.pid, sockets))
      pids.push_back(process.id.pid);
  }
  if (!pids.empty()) return pids;
  return fail(fmt::format("the process that listens on port {} cannot be seen from here; it is user {}'s",
                          port, printable(user_name(sockets.begin()->second))),
              "gputare who shows the server; name it with --own pid:N or --own container:NAME");
}

}  // namespace gputare
