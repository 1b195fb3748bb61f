#include "sim/scenario/event_keys.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <charconv>

#include "base/quantity_text.hpp"
#include "sim/amdgpu/tree.hpp"
#include "sim/model/faults.hpp"

namespace gputare::sim {
namespace {

/// In the order of `EventKind`.
constexpr auto kind_words = std::to_array<std::string_view>(
    {"tenant",         "leftover",      "phantom-busy", "thermal", "power-brake",
     "power-cap",      "hw-slowdown",   "slow-clock",   "hot",     "enforced-limit",
     "failing-memory", "display",       "suspend",      "lost",    "reset",
     "energy-drift",   "lie",           "profiler",     "remap",   "retired-pages",
     "recovery",       "link",          "vbios",        "fail",    "garbage",
     "hang",           "slow",          "ignore",       "crash",   "xid",
     "ecc-error",      "counter-reset", "set",          "end"});
static_assert(kind_words.size() == static_cast<std::size_t>(EventKind::end) + 1);

constexpr unsigned largest_pid = 4'194'304;
constexpr unsigned highest_vboost = 4;
constexpr unsigned nvml_gpu_is_lost = 15;
constexpr unsigned nvml_reset_required = 16;
constexpr unsigned nvml_unknown = 999;

Result<unsigned> parse_errno(std::string_view text) {
  static constexpr auto words =
      std::to_array<std::string_view>({"EPERM", "ENOENT", "EIO", "EACCES", "EBUSY", "ENODEV", "EINVAL",
                                       "EROFS", "ETIME", "EOPNOTSUPP", "ETIMEDOUT"});
  static constexpr auto codes = std::to_array<unsigned>(
      {EPERM, ENOENT, EIO, EACCES, EBUSY, ENODEV, EINVAL, EROFS, ETIME, EOPNOTSUPP, ETIMEDOUT});
  if (parse_integer<unsigned>(text)) return parse_number(text, 1, EHWPOISON);
  return parse_word(text, words).map([](std::size_t index) { return codes[index]; });
}

Result<double> parse_mhz(std::string_view text) {
  return parse_clock(text).map([](Megahertz clock) { return clock.value; });
}

Result<double> parse_factor(std::string_view text) {
  double factor = 0;
  const auto* const end = std::from_chars(text.data(), text.data() + text.size(), factor).ptr;
  if (end == text.data() + text.size() && factor > 0 && factor <= 100) return factor;
  return fail(fmt::format("'{}' is not a factor above 0 and up to 100", printable(text)));
}

class EventReader {
 public:
  EventReader(Keys keys, const Node& node, std::span<const std::string> calls)
      : keys_(std::move(keys)), node_(node), calls_(calls) {}

  Result<Event> read() {
    const auto kind = keys_.need("kind", one_of<EventKind>(kind_words));
    if (!kind) return fail(keys_.first_mistake());
    event_.kind = *kind;
    read_common_keys();
    read_own_keys();
    return keys_.finish().map([&] { return event_; });
  }

 private:
  bool amd() const { return node_.driver.vendor == Vendor::amd; }
  /// An AMD node's faults are in its files, but for those of HIP.
  bool in_files() const { return amd() && !keys_.has("call"); }
  std::string_view kind_word() const { return kind_words[static_cast<std::size_t>(event_.kind)]; }

  void only_on(Vendor vendor) {
    if (node_.driver.vendor == vendor) return;
    keys_.reject("kind",
                 {fmt::format("{} does not happen on {} GPUs", kind_word(), amd() ? "AMD" : "NVIDIA"), ""});
  }

  void read_common_keys() {
    event_.id = keys_.take("id", parse_name).value_or(Name(event_.kind == EventKind::end ? "" : kind_word()));
    const auto parse_gpus = [&](std::string_view text) {
      event_.on_gpus_of_work = lower_case(text) == "work";
      return event_.on_gpus_of_work ? GpuSet{} : parse_gpu_set(text, node_.gpu_count());
    };
    event_.gpus = keys_.take("gpu", parse_gpus).value_or(node_.all_gpus());
    const auto at = keys_.take("at", parse_seconds);
    const auto after_work = keys_.take("after_work", parse_seconds);
    if (at && after_work)
      keys_.reject("after_work", {"the event already has a time in 'at'", "keep one of the two"});
    event_.after_work = after_work.has_value();
    event_.delay = after_work.value_or(at.value_or(0));
    const bool lasts = event_.kind < EventKind::xid;
    if (lasts) event_.duration = keys_.take("for", parse_seconds);
  }

  void read_code(unsigned nvml_default, unsigned errno_default) {
    event_.code = static_cast<int>(
        in_files() ? keys_.take("code", parse_errno).value_or(errno_default)
                   : keys_.take("code", number_between(1, nvml_unknown)).value_or(nvml_default));
  }

  void read_tenant() {
    Client& tenant = event_.tenant;
    tenant.name = keys_.take("name", parse_name).value_or(Name("python"));
    tenant.monitor = keys_.flag("monitor");
    tenant.alive = !keys_.flag("dead");
    tenant.hidden = keys_.flag("hidden");
    tenant.pid = static_cast<int>(keys_.take("pid", number_between(1, largest_pid)).value_or(0));
    tenant.type = keys_.take("type", one_of<ClientType>(client_type_words)).value_or(ClientType::compute);
    if (const unsigned instances = node_.driver.mig_instances; instances > 0) {
      tenant.mig_instance = keys_.take("instance", number_between(0, instances - 1)).value_or(0);
    }
    if (tenant.monitor) return;
    tenant.memory_bytes = keys_.take("memory", parse_size).value_or(1024 * mebibyte);
    const double busy = keys_.take("busy", parse_share).value_or(1);
    tenant.load.busy = tenant.alive ? busy : 0;
  }

  void read_slowdown() {
    event_.clock_mhz = keys_.take("clock", parse_mhz);
    event_.counters_only = keys_.flag("counters_only");
    event_.share = keys_.take("share", parse_share).value_or(1);
    if (event_.kind == EventKind::thermal) event_.hardware = keys_.flag("hardware");
  }

  /// A pattern that matches nothing would leave a test passing without its fault.
  void read_target() {
    const std::string_view key = in_files() ? "file" : "call";
    const auto pattern = keys_.need(key, parse_name);
    if (in_files()) {
      static constexpr auto access_words = std::to_array<std::string_view>({"read", "write", "both"});
      event_.access = keys_.take("on", one_of<Access>(access_words)).value_or(Access::both);
    }
    if (!pattern) return;
    event_.pattern = *pattern;
    event_.in_files = in_files();
    const auto matched = [&](const std::string& target) {
      const bool is_this_vendors =
          in_files() || target.starts_with("kernel:") || target.starts_with("hip") == amd();
      return is_this_vendors && matches(pattern->c_str(), target);
    };
    if (in_files() ? std::ranges::any_of(amdgpu::possible_paths(node_), matched)
                   : std::ranges::any_of(calls_, matched))
      return;
    keys_.reject(
        key, {fmt::format("'{}' matches no {} of this node", printable(pattern->view()), key),
              in_files() ? "give the end of a path, such as gpu_metrics or 'power1_*'"
                         : "give a function's whole name or a pattern, such as 'nvmlDeviceGetMemoryInfo*'"});
  }

  /// MHZ or `off`. Returns whether the key is there.
  bool read_lock(std::string_view key, std::optional<double>& mhz, bool& off) {
    const auto lock = keys_.take(key, [&](std::string_view text) {
      off = lower_case(text) == "off";
      return off ? 0 : parse_mhz(text);
    });
    if (!off) mhz = lock;
    return lock.has_value();
  }

  void read_set() {
    const bool lock = read_lock("lock", event_.clock_mhz, event_.unlock);
    const bool memory_lock = read_lock("memory_lock", event_.memory_mhz, event_.unlock_memory);
    if (const auto limit = keys_.take("power_limit", parse_power)) event_.power_limit_watts = limit->value;
    if (amd()) event_.level = keys_.take("level", one_of<Level>(level_words));
    if (!amd()) event_.vboost = keys_.take("vboost", number_between(0, highest_vboost));
    if (!lock && !memory_lock && !event_.power_limit_watts && !event_.level && !event_.vboost)
      keys_.complain(
          {"set changes nothing", "give it lock, memory_lock, power_limit, vboost (NVIDIA) or level (AMD)"});
  }

  void read_lie() {
    using enum Lie::Way;
    Lie& lie = event_.lie;
    lie.sensor = keys_.need("sensor", one_of<Sensor>(sensor_words)).value_or(Sensor::busy);
    lie.way = keys_.need("way", one_of<Lie::Way>(Lie::way_words)).value_or(zero);
    if (lie.way == factor) lie.factor = keys_.need("factor", parse_factor).value_or(1);
    if (lie.way == other)
      lie.other_gpu = keys_.need("of", number_between(0, node_.gpu_count() - 1)).value_or(0);
    if (lie.way == late) lie.late_seconds = keys_.need("delay", parse_seconds).value_or(0);
    if (amd() && lie.sensor < Sensor::busy) keys_.reject("sensor", {"AMD GPUs have no such counter", ""});
    const bool has_no_nan = lie.sensor == Sensor::processes || (amd() && lie.sensor == Sensor::energy);
    if (lie.way == nan && has_no_nan) keys_.reject("way", {"this sensor has no way to give a NaN", ""});
    // KFD's process files change only when the node does.
    if (lie.way == late && amd() && lie.sensor == Sensor::processes)
      keys_.reject("way", {"AMD's process list cannot be made late", ""});
  }

  void read_repairs() {
    const auto count = [&](std::string_view key) {
      return keys_.take(key, number_between(0, 10'000)).value_or(0);
    };
    event_.repairs = {count("corrected"), count("uncorrected"), keys_.flag("pending"), keys_.flag("failed")};
    if (event_.kind == EventKind::remap) only_on(Vendor::nvidia);
    if (event_.kind == EventKind::retired_pages && !amd() && event_.repairs.failed)
      keys_.reject("failed", {"NVML does not show a failed retirement", "inject xid code=64"});
  }

  void read_pcie_link() {
    const auto number = [&](std::string_view key, unsigned most) {
      return keys_.take(key, number_between(1, most)).value_or(0);
    };
    event_.link = {number("generation", 6), number("width", 16), number("top_generation", 6),
                   number("top_width", 16), number("replays", 1'000'000'000)};
  }

  void read_recovery() {
    // In NVML's order, which begins at 1.
    static constexpr auto actions =
        std::to_array<std::string_view>({"reset", "reboot", "drain-p2p", "drain-and-reset"});
    only_on(Vendor::nvidia);
    event_.code = 1 + keys_.take("action", one_of<int>(actions)).value_or(0);
  }

  void read_own_keys() {
    switch (event_.kind) {
      case EventKind::tenant: read_tenant(); break;
      case EventKind::leftover:
        event_.memory_bytes = keys_.need("memory", parse_size).value_or(0);
        event_.bytes_per_second = keys_.take("rate", parse_rate);
        break;
      case EventKind::phantom_busy: event_.share = keys_.take("busy", parse_share).value_or(1); break;
      case EventKind::thermal:
      case EventKind::power_brake:
      case EventKind::power_cap: read_slowdown(); break;
      case EventKind::hw_slowdown: only_on(Vendor::nvidia); [[fallthrough]];
      case EventKind::slow_clock: event_.clock_mhz = keys_.take("clock", parse_mhz); break;
      case EventKind::hot:
        event_.celsius = keys_.need("celsius", parse_temperature).value_or(Celsius{0}).value;
        break;
      case EventKind::enforced_limit:
        only_on(Vendor::nvidia);
        event_.power_limit_watts = keys_.need("watts", parse_power).value_or(Watts{0}).value;
        break;
      case EventKind::failing_memory:
        event_.count = keys_.need("rate", number_between(1, 1'000'000'000)).value_or(1);
        break;
      case EventKind::suspend:
        only_on(Vendor::amd);
        read_code(nvml_unknown, EBUSY);
        break;
      case EventKind::lost: read_code(nvml_gpu_is_lost, ENOENT); break;
      case EventKind::reset:
        read_code(nvml_reset_required, EBUSY);
        event_.duration = event_.duration.value_or(1);
        break;
      case EventKind::energy_drift: event_.share = keys_.need("share", parse_share).value_or(1); break;
      case EventKind::fail:
        read_target();
        read_code(nvml_unknown, EIO);
        break;
      case EventKind::garbage:
        read_target();
        if (in_files())
          event_.text =
              keys_
                  .take("text",
                        [](std::string_view text) { return text.empty() ? Name() : parse_name(text); })
                  .value_or(Name("garbage\n"));
        break;
      case EventKind::hang:
        read_target();
        if (in_files()) event_.unkillable = keys_.flag("unkillable");
        break;
      case EventKind::slow:
        read_target();
        event_.slowness = keys_.need("delay", parse_seconds).value_or(0);
        break;
      case EventKind::crash:
        if (in_files()) only_on(Vendor::nvidia);
        [[fallthrough]];
      case EventKind::ignore: read_target(); break;
      case EventKind::xid:
        only_on(Vendor::nvidia);
        event_.code = static_cast<int>(keys_.need("code", number_between(1, nvml_unknown)).value_or(0));
        break;
      case EventKind::ecc_error:
        event_.count = keys_.take("count", number_between(1, 1'000'000'000)).value_or(1);
        event_.corrected = keys_.flag("corrected");
        break;
      case EventKind::set: read_set(); break;
      case EventKind::lie: read_lie(); break;
      case EventKind::profiler: only_on(Vendor::nvidia); break;
      case EventKind::remap:
      case EventKind::retired_pages: read_repairs(); break;
      case EventKind::recovery: read_recovery(); break;
      case EventKind::link: read_pcie_link(); break;
      case EventKind::vbios: event_.text = keys_.need("version", parse_name).value_or(Name()); break;
      case EventKind::display:
      case EventKind::counter_reset:
      case EventKind::end: break;
    }
  }

  Keys keys_;
  const Node& node_;
  std::span<const std::string> calls_;
  Event event_;
};

}  // namespace

Result<Event> read_event(Keys keys, const Node& node, std::span<const std::string> calls) {
  return EventReader(std::move(keys), node, calls).read();
}

}  // namespace gputare::sim
