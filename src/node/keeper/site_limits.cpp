#include "node/keeper/site_limits.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <tuple>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/keeper/daemon_link.hpp"

namespace gputare {
namespace {

Path limits_file(const Path& socket) { return socket.native() + ".limits"; }

std::string limit_text(std::optional<Seconds> limit) {
  return limit ? fmt::format("{:.3f}s", limit->count()) : "none";
}

std::optional<Seconds> find_limit(std::string_view text, std::string_view key) {
  const auto limit = parse_duration(find_value(text, key, '=').value_or(""));
  return limit ? std::optional{*limit} : std::nullopt;
}

}  // namespace

void publish_limits(const Path& socket, const HoldLimits& limits) {
  withdraw_limits(socket);
  std::ignore = replace_file(limits_file(socket),
                             fmt::format("max-lock-time={}\nmax-idle-time={}\n", limit_text(limits.longest),
                                         limit_text(limits.longest_idle)));
}

void withdraw_limits(const Path& socket) { ::unlink(limits_file(socket).c_str()); }

HoldLimits limits_in_force(const Path& socket, const HoldLimits& configured) {
  const Path file = limits_file(socket);
  struct stat status{};
  if (::lstat(file.c_str(), &status) != 0 || !speaks_as_root(status.st_uid, socket) ||
      !S_ISREG(status.st_mode))
    return configured;
  const auto text = read_attribute(file);
  if (!text) return configured;
  HoldLimits limits{find_limit(*text, "max-lock-time"), find_limit(*text, "max-idle-time")};
  if (configured.longest)
    limits.longest = std::min(*configured.longest, limits.longest.value_or(Seconds::max()));
  return limits;
}

Result<> apply_limits(Lock& request, const HoldLimits& limits) {
  // A job has been given its GPUs, so its lock gives way to nobody.
  request.longest_idle = request.until == Until::restore ? limits.longest_idle : std::nullopt;
  if (request.until == Until::run_ends || !limits.longest) return {};
  if (request.duration > limits.longest)
    return fail("this site allows no lock longer than " + to_text(*limits.longest), "give a shorter --for");
  request.duration = request.duration.value_or(*limits.longest);
  return {};
}

}  // namespace gputare
