#include "sim/runtime/runtime.hpp"

#include <fcntl.h>

#include <csignal>
#include <thread>

#include "sim/model/identity.hpp"
#include "sim/model/peaks.hpp"
#include "sim/model/pids.hpp"
#include "sim/model/shared.hpp"
#include "sim/runtime/memory.hpp"

namespace gputare::sim::runtime {
namespace {

struct Process {
  std::optional<Folder> folder = Folder::from_environment();
  std::optional<SharedNode> shared = folder ? SharedNode::open(folder->model()) : std::nullopt;
  UniqueFd pid_file;
  std::optional<std::vector<VisibleGpu>> devices;
  std::map<int, Context> contexts;
};

// Never destroyed: a thread may still be inside a call while its process exits.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

thread_local Context* current = nullptr;

double now() { return process().shared->now(); }

Status suffer(Call& call, const char* function, std::optional<unsigned> gpu) {
  auto& shared = process().shared;
  if (!shared) return no_device;
  do {
    const std::uint32_t revision = shared->revision();
    const auto node = shared->read();
    if (!node) return unknown;
    call.node = *node;
    call.faults = faults_of(call.node, function, gpu);
    if (call.faults.hang) shared->wait_for_change(revision, std::chrono::hours(1));
  } while (call.faults.hang);
  std::this_thread::sleep_for(std::chrono::duration<double>(call.faults.delay_seconds));
  if (call.faults.crash) std::raise(SIGSEGV);
  for (const EventKind kind : {EventKind::lost, EventKind::reset})
    if (gpu && call.node.condition(kind, *gpu) != nullptr) return unknown;
  return static_cast<Status>(call.faults.code.value_or(success));
}

/// Gives `otherwise` to a call that no fault has failed and that lacks what it needs.
Call enter_if(bool ready, Status otherwise, const char* function, std::optional<unsigned> gpu) {
  Call call;
  call.status = suffer(call, function, gpu);
  if (call.status == success && !ready) call.status = process().devices ? otherwise : not_initialized;
  return call;
}

void send_copies(Context& context) {
  if (const auto copies = std::exchange(context.copies, std::nullopt)) occupy(context, *copies);
}

void pass(Context& context, double time) {
  std::this_thread::sleep_for(std::chrono::duration<double>(time - now()));
  for (; !context.effects.empty() && context.effects.front().first <= time; context.effects.pop_front())
    context.effects.front().second();
}

}  // namespace

Call enter_library(const char* function) {
  return enter_if(true, success, function,
                  current != nullptr ? std::optional(current->device.gpu) : std::nullopt);
}

Call enter(const char* function) {
  return enter_if(process().devices.has_value(), success, function, std::nullopt);
}

Call enter(const char* function, int ordinal) {
  const bool exists = process().devices && ordinal >= 0 && ordinal < std::ssize(devices());
  return enter_if(exists, invalid_device, function,
                  exists ? std::optional(device_at(ordinal).gpu) : std::nullopt);
}

Call enter_context(const char* function) {
  Call call = enter_if(current != nullptr, invalid_context, function,
                       current != nullptr ? std::optional(current->device.gpu) : std::nullopt);
  call.context = current;
  return call;
}

Status initialize(const char* function) {
  const Call call = enter_library(function);
  if (call.status != success || process().devices) return call.status;
  auto visible = visible_gpus(call.node);
  if (visible.empty()) return no_device;
  // A process sees a single MIG instance, and then nothing else.
  if (call.node.mig_instances(visible.front().gpu) > 0)
    visible = {{visible.front().gpu, visible.front().mig_instance.value_or(0)}};
  process().devices = std::move(visible);
  process().pid_file = UniqueFd(::open(process().folder->pids().c_str(), O_RDWR | O_CLOEXEC));
  return success;
}

const std::vector<VisibleGpu>& devices() { return *process().devices; }

const VisibleGpu& device_at(int ordinal) { return devices().at(static_cast<std::size_t>(ordinal)); }

unsigned sm_count(const Node& node, const VisibleGpu& device) {
  return peaks_of(node.gpus[device.gpu].spec()).sms /
         (device.mig_instance ? node.mig_instances(device.gpu) : 1);
}

Status retain_context(const Call& call, int ordinal, Context** context) {
  const Folder& folder = *process().folder;
  Context& own = process().contexts.try_emplace(ordinal, folder).first->second;
  *context = &own;
  if (own.users++ > 0) return success;
  own.device = device_at(ordinal);
  Client client{.name = Name("gputare-worker"),
                .mig_instance = own.device.mig_instance.value_or(0),
                .memory_bytes = context_bytes};
  client.gpus.add(own.device.gpu);
  const auto reply = own.link.ask(client);
  if (!reply || !reply->error.empty()) {
    process().contexts.erase(ordinal);
    return reply ? out_of_memory : unknown;
  }
  own.key = reply->value;
  publish_pid(process().pid_file.get(), own.key);
  const auto file = call.node.driver.vendor == Vendor::amd
                        ? folder.kfd_device()
                        : folder.nvidia_device(device_minor(call.node, own.device.gpu));
  own.device_files.emplace_back(::open(file.c_str(), O_RDWR | O_CLOEXEC));
  return success;
}

Status release_context(int ordinal) {
  const auto found = process().contexts.find(ordinal);
  if (found == process().contexts.end()) return invalid_context;
  Context& context = found->second;
  if (--context.users > 0) return success;
  forget_memory_of(context);
  context.link.ask(Leave{});
  if (current == &context) current = nullptr;
  process().contexts.erase(found);
  return success;
}

bool is_context(const Context* context) {
  return std::ranges::any_of(process().contexts, [&](const auto& each) { return &each.second == context; });
}

Status make_current(Context* context) {
  if (context != nullptr && !is_context(context)) return invalid_context;
  current = context;
  return success;
}

void occupy(Context& context, const Load& load) {
  send_copies(context);
  context.link.ask(load);
  context.idle_at = std::max(context.idle_at, now()) + load.seconds.value_or(0);
}

void then(Context& context, std::function<void()> effect) {
  const double unsent = context.copies ? context.copies->seconds.value_or(0) : 0;
  context.effects.emplace_back(std::max(context.idle_at, now()) + unsent, std::move(effect));
}

void synchronize(Context& context) {
  send_copies(context);
  pass(context, std::max(context.idle_at, now()));
}

Status create_stream(const char* function, void** stream) {
  const Call call = enter_context(function);
  if (call.status == success) *stream = &call.context->streams.emplace_back();
  return call.status;
}

Status create_marker(const char* function, Marker** marker) {
  const Call call = enter_context(function);
  if (call.status == success) *marker = &call.context->markers.emplace_back();
  return call.status;
}

Status record(const char* function, Marker* marker, const void* stream) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  if (!owns(call.context->markers, marker) || !has_stream(*call.context, stream)) return invalid_handle;
  send_copies(*call.context);
  marker->time = std::max(call.context->idle_at, now());
  return success;
}

Status wait_for(const char* function, const Marker* marker) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  if (!owns(call.context->markers, marker)) return invalid_handle;
  if (marker->time) pass(*call.context, *marker->time);
  return success;
}

Status elapsed(const char* function, float* milliseconds, const Marker* first, const Marker* second) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  for (const Marker* const marker : {first, second}) {
    if (!owns(call.context->markers, marker) || !marker->time) return invalid_handle;
    if (*marker->time > now()) return not_ready;
  }
  *milliseconds = static_cast<float>((*second->time - *first->time) * 1e3);
  return success;
}

}  // namespace gputare::sim::runtime
