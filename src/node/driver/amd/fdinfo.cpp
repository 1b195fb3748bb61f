#include "node/driver/amd/fdinfo.hpp"

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/driver_call.hpp"
#include "node/process/procfs.hpp"

namespace gputare::amd {
namespace {

constexpr Seconds shortest_pause = 1s;
constexpr Seconds longest_pause = 10s;
// On a host with very many descriptors, searching then takes about 2% of one CPU.
constexpr double pause_per_search_time = 50;

/// Reads "KEY:<tab>1196292 KiB" in bytes, and "KEY:<tab>5 ns" in nanoseconds.
Reading<double> amount(std::string_view text, std::string_view key) {
  const auto value = find_value(text, key, ':');
  if (!value) return Missing::not_supported;
  const auto digits = value->substr(0, value->find(' '));
  const auto number = parse_integer<std::uint64_t>(digits);
  const auto unit = trim(value->substr(digits.size()));
  if (!number) return Missing::garbled;
  const auto count = static_cast<double>(*number);
  if (unit.empty() || unit == "ns") return count;
  if (unit == "KiB" || unit == "kB") return count * 1024;
  if (unit == "MiB") return mebibytes(count).value;
  return Missing::garbled;
}

/// A client that has never used a region has no line for it.
Reading<Bytes> resident(std::string_view text, std::string_view key, std::string_view older_key) {
  const auto newer = amount(text, key);
  const auto older = amount(text, older_key);
  if (newer || older) return Bytes{newer ? *newer : *older};
  if (newer.is(Missing::garbled) || older.is(Missing::garbled)) return Missing::garbled;
  return Bytes{0};
}

/// Lists the parent first. Unlike `read_lineage`, it includes a last ancestor that /proc does not show.
std::vector<int> ancestors_of(const Path& procfs, int pid) {
  constexpr std::size_t most_ancestors = 64;
  std::vector<int> ancestors;
  while (ancestors.size() < most_ancestors) {
    const auto stat = read_stat(procfs, pid);
    if (!stat || stat->parent <= 0) break;
    pid = stat->parent;
    ancestors.push_back(pid);
  }
  return ancestors;
}

std::optional<DrmClient> read_client(const Path& fdinfo) {
  const auto text = read_attribute(fdinfo);
  return text ? parse_fdinfo(*text) : std::nullopt;
}

}  // namespace

std::optional<DrmClient> parse_fdinfo(std::string_view text) {
  if (find_value(text, "drm-driver", ':') != "amdgpu") return std::nullopt;
  const auto gpu = parse_pci_address(find_value(text, "drm-pdev", ':').value_or(""));
  if (!gpu) return std::nullopt;

  DrmClient client{.gpu = *gpu,
                   .id = parse_integer<std::uint64_t>(find_value(text, "drm-client-id", ':').value_or("")),
                   .vram = resident(text, "drm-resident-vram", "drm-memory-vram"),
                   .gtt = resident(text, "drm-resident-gtt", "drm-memory-gtt")};
  for (const auto* const engine : {"drm-engine-gfx", "drm-engine-compute"})
    if (const auto nanoseconds = amount(text, engine))
      client.engine_time = client.engine_time.value_or(0s) + Seconds{*nanoseconds / 1e9};
  return client;
}

void DrmClientFinder::search_process(int pid) {
  const Path process = procfs_ / std::to_string(pid);
  const auto descriptors = list_folder(process / "fdinfo");
  if (!descriptors) return;

  bool holds_kfd = false;
  std::vector<Path> candidates;
  for (const auto& descriptor : *descriptors) {
    // The link is far cheaper than fdinfo, but a copy of /proc may lack it.
    const auto target = read_link(process / "fd" / descriptor);
    if (target && target->ends_with("/dev/kfd")) holds_kfd = true;
    if (target ? target->find("/dri/") != std::string::npos : target.error().code == ENOENT)
      candidates.push_back(process / "fdinfo" / descriptor);
  }
  std::optional<DrmProcess> owner;
  for (auto& fdinfo : candidates) {
    const auto client = read_client(fdinfo);
    if (!client) continue;
    if (!owner)
      owner = {pid, holds_kfd, std::string{trim(read_attribute(process / "comm").value_or(""))},
               ancestors_of(procfs_, pid)};
    found_.push_back({*owner, client->gpu, std::move(fdinfo)});
  }
}

void DrmClientFinder::search_if_due() {
  const DriverCall call{"the search for DRM clients"};
  const std::scoped_lock lock{mutex_};
  const Time start = BootClock::now();
  if (start < next_search_) return;

  found_.clear();
  if (const auto names = list_folder(procfs_))
    for (const int pid : numbered(*names)) search_process(pid);

  const Time end = BootClock::now();
  const Seconds pause = Seconds{end - start} * pause_per_search_time;
  next_search_ = after(end, std::clamp(pause, shortest_pause, longest_pause));
}

std::vector<OpenDrmClient> DrmClientFinder::open_clients(const PciAddress& gpu) {
  const DriverCall call{"DRM fdinfo"};
  std::vector<Descriptor> descriptors;
  {
    const std::scoped_lock lock{mutex_};
    std::ranges::copy_if(found_, std::back_inserter(descriptors),
                         [&](const Descriptor& descriptor) { return descriptor.gpu == gpu; });
  }
  std::vector<OpenDrmClient> open_clients;
  for (const auto& descriptor : descriptors)
    if (const auto client = read_client(descriptor.fdinfo); client && client->gpu == gpu)
      open_clients.push_back({descriptor.process, *client});
  return open_clients;
}

}  // namespace gputare::amd
