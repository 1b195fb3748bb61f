#include "node/driver/amd/kfd_details.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "node/driver/amd/sysfs.hpp"

namespace gputare::amd {
namespace {

/// Whether the process has a queue on any GPU. Returns nothing where the driver does not show queues.
std::optional<bool> holds_any_queue(const std::vector<Path>& contexts) {
  bool all_are_shown = true;
  for (const Path& context : contexts) {
    const auto queues = list_names(context / "queues", "KFD's process list");
    if (queues && !queues->empty()) return true;
    if (queues) continue;
    const auto names = list_names(context, "KFD's process list");
    all_are_shown = all_are_shown && !names && has_vanished(names.error());
  }
  return all_are_shown ? std::optional{false} : std::nullopt;
}

// Pages that are freed on the GPU are not counted out, so this is an upper bound.
Bytes migrated_memory(const Path& counters) {
  const auto pages = [&](const char* name) { return parse_number(read_text(counters, name).value_or("")); };
  const auto in = pages("page_in");
  if (!in || *in == 0) return Bytes{0};
  // Without the count of the pages that left, nothing is known to be there, so nothing is excused.
  const auto out = pages("page_out");
  if (!out || *out > *in) return Bytes{0};
  return Bytes{static_cast<double>(*in - *out) * static_cast<double>(::sysconf(_SC_PAGESIZE))};
}

}  // namespace

void add_kfd_details(ProcessesListed& listed, const ProcessSources& sources) {
  if (!sources.kfd_folder || !sources.gpu_ids) return;
  auto contexts_by_pid = list_kfd_contexts(*sources.kfd_folder);
  if (!contexts_by_pid) return;
  Bytes migrated{0};
  for (GpuProcess& process : listed.processes) {
    if (process.pid_is_local) continue;
    const auto& contexts = (*contexts_by_pid)[process.driver_pid];
    process.has_queue = holds_any_queue(contexts);
    for (const Path& context : contexts)
      for (const auto id : *sources.gpu_ids)
        migrated += migrated_memory(context / fmt::format("counters_{}", id));
  }
  if (migrated > Bytes{0}) listed.managed_memory = migrated;
}

}  // namespace gputare::amd
