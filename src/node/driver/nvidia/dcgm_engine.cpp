#include "node/driver/nvidia/dcgm_engine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "node/driver/nvidia/library.hpp"

namespace gputare::nvidia {
namespace {

constexpr const char* host_engine_address = "127.0.0.1";
constexpr unsigned connect_timeout_ms = 1000;
constexpr double kept_seconds = 10;

std::optional<dcgm::Functions> load_dcgm() {
  for (const char* const name : {"libdcgm.so.4", "libdcgm.so.3"}) {
    const DriverCall call{"dlopen of libdcgm"};
    void* const library = ::dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) continue;
    if (dcgm::Functions api{library}; api.init.exists()) return api;
  }
  return std::nullopt;
}

template <class... Arguments, class... Given>
DcgmEngine::Answer<void> ask_dcgm(const dcgm::Function<Arguments...>& function, Given... arguments) {
  const dcgm::Return code = function(arguments...);
  if (code == dcgm::success) return {};
  return tl::make_unexpected(dcgm_refusal(function.name(), code));
}

}  // namespace

NoProfiler dcgm_refusal(std::string_view call, dcgm::Return code) {
  const auto refusal = [&](Missing why, std::string_view what, std::string next_step = {}) {
    return NoProfiler{why, {fmt::format("{} ({} returned {})", what, call, code), std::move(next_step)}};
  };
  switch (code) {
    case dcgm::in_use:
    case dcgm::profiling_library_error:
      return refusal(
          Missing::in_use,
          "most likely another profiler holds the counters, whose lock covers every GPU of the machine",
          "end Nsight, CUPTI or the other DCGM engine, such as dcgm-exporter's; or have all share one "
          "nv-hostengine");
    case dcgm::no_permission:
    case dcgm::requires_root:
      return refusal(
          Missing::no_permission, "DCGM may not read the profiling counters as this user",
          "run as root, start nv-hostengine, or load the driver with NVreg_RestrictProfilingToAdminUsers=0");
    case dcgm::module_not_loaded:
      return refusal(Missing::not_supported, "DCGM's profiling module did not load",
                     "it needs a data-centre GPU, CAP_SYS_ADMIN, and DCGM's proprietary package");
    case dcgm::not_supported:
    case dcgm::profiling_not_supported:
    case dcgm::function_not_found:
      return refusal(Missing::not_supported, "DCGM does not offer it on this GPU");
    case dcgm::needs_several_passes:
      return refusal(Missing::in_use, "DCGM cannot count it beside the fields that are watched already");
    case dcgm::no_data: return refusal(Missing::stale, "DCGM has no value yet");
    case dcgm::gpu_is_lost: return refusal(Missing::device_lost, "DCGM has lost the GPU");
    default: return refusal(Missing::failed, "DCGM failed", "see nv-hostengine's log");
  }
}

DcgmEngine& DcgmEngine::instance() {
  // The engine is never destroyed, because a thread may be inside it when the process exits.
  static auto* const engine = new DcgmEngine;
  return *engine;
}

// An engine of our own would take the machine's one lock on the counters, so the host's comes first.
DcgmEngine::Answer<void> DcgmEngine::connect() {
  api_ = load_dcgm();
  if (!api_)
    return no_profiler(Missing::not_supported,
                       "this GPU has no GPM (Hopper and newer do), and DCGM is not installed",
                       "on a data-centre GPU, install DCGM (libdcgm.so.4)");
  return ask_dcgm(api_->init).and_then([&] {
    dcgm::Connection connection{.version = dcgm::connection_version, .timeoutMs = connect_timeout_ms};
    embedded_ = api_->connect(host_engine_address, &connection, &handle_) != dcgm::success;
    return embedded_ ? ask_dcgm(api_->start_embedded, dcgm::automatic_updates, &handle_) : Answer<void>{};
  });
}

DcgmEngine::Answer<std::vector<dcgm::FieldValue>> DcgmEngine::values(unsigned gpu,
                                                                     std::span<const int> fields,
                                                                     unsigned flags) {
  dcgm::Entity entity{dcgm::gpu_entity, gpu};
  std::vector<unsigned short> ids(fields.size());
  std::ranges::transform(fields, ids.begin(), [](int field) { return static_cast<unsigned short>(field); });
  std::vector<dcgm::FieldValue> found(ids.size(), {.version = dcgm::value_version});
  return ask_dcgm(api_->latest_values, handle_, &entity, 1U, ids.data(), static_cast<unsigned>(ids.size()),
                  flags, found.data())
      .map([&] { return std::move(found); });
}

// The host's engine numbers all of the machine's GPUs, and a container or a job sees only some.
DcgmEngine::Answer<unsigned> DcgmEngine::find_gpu(const std::string& uuid) {
  std::array<unsigned, dcgm::most_gpus> ids{};
  int count = 0;
  if (const auto listed = ask_dcgm(api_->gpus, handle_, ids.data(), &count); !listed)
    return tl::make_unexpected(listed.error());
  for (const unsigned id : std::span{ids}.first(std::min(static_cast<std::size_t>(count), ids.size()))) {
    const auto found = values(id, std::array<int, 1>{dcgm::uuid_field}, dcgm::live_data);
    if (found && text_in(found->front().value.str) == uuid) return id;
  }
  return no_profiler(Missing::not_supported, "DCGM does not list this GPU");
}

DcgmEngine::Answer<DcgmEngine::Target> DcgmEngine::open(const std::string& uuid) {
  const std::scoped_lock lock{mutex_};
  if (!connected_) connected_ = connect();
  return connected_->and_then([&] { return find_gpu(uuid); }).and_then([&](unsigned gpu) {
    Target target{.gpu = gpu};
    const auto name = fmt::format("gputare-{}-gpu{}", ::getpid(), gpu);
    return ask_dcgm(api_->create_group, handle_, dcgm::empty_group, name.c_str(), &target.group)
        .and_then([&] { return ask_dcgm(api_->add_to_group, handle_, target.group, gpu); })
        .map([&] { return target; });
  });
}

DcgmEngine::Answer<void> DcgmEngine::watch(Target target, int field, Seconds interval) {
  const std::scoped_lock lock{mutex_};
  if (!*connected_) return *connected_;
  if (!field_groups_.contains(field)) {
    const auto id = static_cast<unsigned short>(field);
    // The name must be unique within the engine, and containers repeat PIDs.
    const auto name = fmt::format("gputare-{}-{}", BootClock::now().time_since_epoch().count(), field);
    dcgm::Handle group = 0;
    if (auto made = ask_dcgm(api_->create_field_group, handle_, 1, &id, name.c_str(), &group); !made)
      return made;
    field_groups_[field] = group;
  }
  return ask_dcgm(api_->watch, handle_, target.group, field_groups_[field],
                  std::chrono::round<std::chrono::microseconds>(interval).count(), kept_seconds, 0);
}

DcgmEngine::Answer<std::vector<dcgm::FieldValue>> DcgmEngine::latest(Target target,
                                                                     std::span<const int> fields) {
  const std::scoped_lock lock{mutex_};
  return connected_->and_then([&] { return values(target.gpu, fields, 0); });
}

void DcgmEngine::close(Target target, std::span<const int> watched) {
  const std::scoped_lock lock{mutex_};
  if (!*connected_) return;
  for (const int field : watched) api_->unwatch(handle_, target.group, field_groups_.at(field));
  api_->destroy_group(handle_, target.group);
}

// The engine drops what a connection has made when it ends.
void DcgmEngine::shut_down() {
  const std::scoped_lock lock{mutex_};
  if (connected_ && *connected_) {
    (embedded_ ? api_->stop_embedded : api_->disconnect)(handle_);
    api_->shut_down();
  }
  connected_ = no_profiler(Missing::not_read, "DCGM has been shut down");
}

void shut_down_dcgm() { DcgmEngine::instance().shut_down(); }

}  // namespace gputare::nvidia
