#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node/driver/driver.hpp"
#include "node/driver/nvidia/dcgm_functions.hpp"
#include "node/driver/nvidia/library.hpp"
#include "node/driver/nvidia/profilers.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::nvidia {
namespace {

/// What one of DCGM's codes means for the counters.
NoProfiler dcgm_refusal(std::string_view call, dcgm::Return code);

/// This process's one connection to DCGM: to the host's engine, or else to one that runs in here. Every GPU's
/// thread uses it, in turn.
class DcgmEngine {
 public:
  template <class T>
  using Answer = tl::expected<T, NoProfiler>;

  static DcgmEngine& instance();

  /// A DCGM group of a single GPU, since DCGM cannot profile a group of different models.
  struct GpuGroup {
    unsigned gpu = 0;
    dcgm::Handle handle = 0;
  };
  /// Makes the group for a GPU. The first call also connects to DCGM.
  Answer<GpuGroup> open(const std::string& uuid);
  Answer<void> watch(GpuGroup group, int field, Seconds interval);
  Answer<std::vector<dcgm::FieldValue>> latest(GpuGroup group, std::span<const int> fields);
  void close(GpuGroup group, std::span<const int> watched);

  /// Ends the connection. Every later call fails.
  void shut_down();

 private:
  Answer<void> connect();
  Answer<unsigned> find_gpu(const std::string& uuid);
  Answer<std::vector<dcgm::FieldValue>> values(unsigned gpu, std::span<const int> fields, unsigned flags);

  std::mutex mutex_;
  std::optional<Answer<void>> connected_;
  std::optional<dcgm::Functions> api_;
  dcgm::Handle handle_ = 0;
  bool embedded_ = false;
  /// Each field has a group of its own, so that a field that a GPU lacks does not take the others with it.
  std::map<int, dcgm::Handle> field_groups_;
};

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

DcgmEngine::Answer<DcgmEngine::GpuGroup> DcgmEngine::open(const std::string& uuid) {
  const std::scoped_lock lock{mutex_};
  if (!connected_) connected_ = connect();
  return connected_->and_then([&] { return find_gpu(uuid); }).and_then([&](unsigned gpu) {
    GpuGroup group{.gpu = gpu};
    const auto name = fmt::format("gputare-{}-gpu{}", ::getpid(), gpu);
    return ask_dcgm(api_->create_group, handle_, dcgm::empty_group, name.c_str(), &group.handle)
        .and_then([&] { return ask_dcgm(api_->add_to_group, handle_, group.handle, gpu); })
        .map([&] { return group; });
  });
}

DcgmEngine::Answer<void> DcgmEngine::watch(GpuGroup group, int field, Seconds interval) {
  const std::scoped_lock lock{mutex_};
  if (!*connected_) return *connected_;
  if (!field_groups_.contains(field)) {
    const auto id = static_cast<unsigned short>(field);
    // The name must be unique within the engine, and containers repeat PIDs.
    const auto name = fmt::format("gputare-{}-{}", BootClock::now().time_since_epoch().count(), field);
    dcgm::Handle field_group = 0;
    if (auto made = ask_dcgm(api_->create_field_group, handle_, 1, &id, name.c_str(), &field_group); !made)
      return made;
    field_groups_[field] = field_group;
  }
  return ask_dcgm(api_->watch, handle_, group.handle, field_groups_[field],
                  std::chrono::round<std::chrono::microseconds>(interval).count(), kept_seconds, 0);
}

DcgmEngine::Answer<std::vector<dcgm::FieldValue>> DcgmEngine::latest(GpuGroup group,
                                                                     std::span<const int> fields) {
  const std::scoped_lock lock{mutex_};
  return connected_->and_then([&] { return values(group.gpu, fields, 0); });
}

void DcgmEngine::close(GpuGroup group, std::span<const int> watched) {
  const std::scoped_lock lock{mutex_};
  if (!*connected_) return;
  for (const int field : watched) api_->unwatch(handle_, group.handle, field_groups_.at(field));
  api_->destroy_group(handle_, group.handle);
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

/// DCGM says "no value" by a huge one.
template <class Number>
Reading<double> unless_blank(int field, Number value, Number blank, Number unsupported, Number forbidden) {
  if (value == unsupported) return Missing::not_supported;
  if (value == forbidden) return Missing::no_permission;
  if (value >= blank) return Missing::stale;
  return counter_value(static_cast<double>(value), !is_link_field(field));
}

Reading<double> dcgm_value(const dcgm::FieldValue& found) {
  if (found.status != dcgm::success) return dcgm_refusal("", found.status).why;
  if (found.fieldType == dcgm::double_type)
    return unless_blank(found.fieldId, found.value.dbl, dcgm::blank_double, dcgm::unsupported_double,
                        dcgm::forbidden_double);
  if (found.fieldType != dcgm::integer_type) return Missing::garbled;
  return unless_blank<long long>(found.fieldId, found.value.i64, dcgm::blank_integer,
                                 dcgm::unsupported_integer, dcgm::forbidden_integer);
}

class Dcgm final : public Profiler {
 public:
  Dcgm(DcgmEngine::GpuGroup group, std::vector<int> fields) : group_(group), fields_(std::move(fields)) {}
  Dcgm(const Dcgm&) = delete;
  Dcgm& operator=(const Dcgm&) = delete;
  ~Dcgm() override { DcgmEngine::instance().close(group_, watched_); }

  /// Fails if it can watch none of its fields.
  DcgmEngine::Answer<void> start(Seconds interval) {
    DcgmEngine::Answer<void> first_refusal;
    for (const int field : fields_) {
      const auto watching = DcgmEngine::instance().watch(group_, field, interval);
      if (watching) {
        watched_.push_back(field);
        continue;
      }
      refused_[field] = watching.error().why;
      if (first_refusal) first_refusal = watching;
    }
    return watched_.empty() ? first_refusal : DcgmEngine::Answer<void>{};
  }

  [[nodiscard]] std::string_view source() const override { return "dcgm"; }

  std::vector<Reading<double>> read() override {
    const auto found = DcgmEngine::instance().latest(group_, watched_);
    std::vector<Reading<double>> values;
    std::size_t next = 0;
    for (const int field : fields_) {
      if (refused_.contains(field)) {
        values.emplace_back(refused_[field]);
      } else {
        values.push_back(found ? if_new(found->at(next++)) : found.error().why);
      }
    }
    return values;
  }

 private:
  /// The engine keeps its own pace, and hands out its last value again and again.
  Reading<double> if_new(const dcgm::FieldValue& found) {
    const auto value = dcgm_value(found);
    if (value && std::exchange(stamps_[found.fieldId], found.ts) == found.ts) return Missing::not_read;
    return value;
  }

  DcgmEngine::GpuGroup group_;
  std::vector<int> fields_;
  std::vector<int> watched_;
  std::map<int, Missing> refused_;
  std::map<int, long> stamps_;
};

}  // namespace

OpenedProfiler open_dcgm(const std::string& uuid, const std::vector<int>& fields, Seconds interval) {
  const auto group = DcgmEngine::instance().open(uuid);
  if (!group) return tl::make_unexpected(group.error());
  auto dcgm = std::make_unique<Dcgm>(*group, fields);
  if (const auto started = dcgm->start(interval); !started) return tl::make_unexpected(started.error());
  return dcgm;
}

void shut_down_dcgm() { DcgmEngine::instance().shut_down(); }

}  // namespace gputare::nvidia
