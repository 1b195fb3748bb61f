#include "node/process/container_client.hpp"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/text.hpp"
#include "node/process/procfs.hpp"

namespace gputare {
namespace {

bool is_among(std::string_view word, std::string_view words) {
  return std::ranges::count(split(words, ' '), word) > 0;
}

/// The long options of docker, podman and nerdctl that take no value. All others do.
constexpr std::string_view switches =
    "--attach --debug --debug-full --detach --details --disable-content-trust --dry-run --env-host "
    "--experimental "
    "--follow --http-proxy --init --insecure-registry --interactive --no-healthcheck --no-hosts --no-stdin "
    "--oom-kill-disable --privileged --publish-all --quiet --read-only --read-only-tmpfs --remote --replace "
    "--rm --rmi --rootfs --sig-proxy --syslog --timestamps --tls --tls-verify --tlsverify --tty "
    "--use-api-socket";

/// Reads a command line from operand to operand.
class ClientArguments {
 public:
  explicit ClientArguments(std::span<const std::string> words) : rest_(words) {}

  /// `letters` are the short options that take no value here.
  std::string next_operand(std::string_view letters) {
    while (!rest_.empty()) {
      std::string word = take();
      if (word == "--") return take();
      if (!word.starts_with('-')) return word;
      if (word.starts_with("--name=")) name_ = word.substr(word.find('=') + 1);
      if (!wants_value(word, letters) || (!rest_.empty() && rest_.front().starts_with("--"))) continue;
      if (auto value = take(); word == "--name") name_ = std::move(value);
    }
    return {};
  }

  [[nodiscard]] const std::optional<std::string>& name() const { return name_; }

 private:
  static bool wants_value(std::string_view option, std::string_view letters) {
    if (option.starts_with("--"))
      return option.find('=') == std::string_view::npos && !is_among(option, switches);
    return option.find_first_not_of(letters, 1) == option.size() - 1;
  }

  std::string take() {
    if (rest_.empty()) return {};
    std::string word = rest_.front();
    rest_ = rest_.subspan(1);
    return word;
  }

  std::span<const std::string> rest_;
  std::optional<std::string> name_;
};

// Compose speaks of services, and makes up the containers' names.
std::optional<ContainerClient> parse_compose(ClientArguments& arguments) {
  auto verb = arguments.next_operand("");
  if (verb == "compose") verb = arguments.next_operand("");
  if (!is_among(verb, "up run exec")) return std::nullopt;
  return ContainerClient{.enters = verb == "exec"};
}

std::optional<ContainerClient> parse_verb(ClientArguments& arguments) {
  auto verb = arguments.next_operand("Dr");
  if (verb == "container") verb = arguments.next_operand("");
  if (verb == "compose") return parse_compose(arguments);
  if (verb == "run") {
    arguments.next_operand("ditPq");
    return ContainerClient{.target = arguments.name()};
  }
  if (!is_among(verb, "exec start attach wait logs")) return std::nullopt;
  auto target = arguments.next_operand("adfit");
  if (target.empty()) return std::nullopt;
  return ContainerClient{.enters = verb == "exec", .target = std::move(target)};
}

}  // namespace

std::optional<ContainerClient> parse_container_client(std::span<const std::string> words) {
  // A client that is a script has its interpreter ahead of it, and perhaps the one option of its #! line.
  const std::size_t places = words.size() > 1 && words[1].starts_with('-') ? 3 : 2;
  for (std::size_t at = 0; at < std::min(words.size(), places); ++at) {
    const auto program = std::string_view{words[at]}.substr(words[at].rfind('/') + 1);
    ClientArguments arguments{words.subspan(at + 1)};
    if (is_among(program, "docker podman podman-remote nerdctl")) return parse_verb(arguments);
    if (is_among(program, "docker-compose podman-compose")) return parse_compose(arguments);
  }
  return std::nullopt;
}

std::vector<ContainerClient> find_container_clients(std::span<const ProcessId> processes) {
  std::vector<ContainerClient> clients;
  // sudo, a wrapper script and a plugin all repeat the client's words, and must not each claim a container.
  std::set<int> parts_of_clients;
  for (const ProcessId& process : processes) {
    auto client = parse_container_client(read_arguments("/proc", process.pid));
    const auto stat = client ? read_stat("/proc", process.pid) : std::nullopt;
    if (!stat) continue;
    parts_of_clients.insert(process.pid);
    if (parts_of_clients.contains(stat->parent)) continue;
    client->pid = process.pid;
    client->start_ticks = process.start_ticks;
    clients.push_back(std::move(*client));
  }
  return clients;
}

}  // namespace gputare
