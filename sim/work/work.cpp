#include "sim/work/work.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <future>

#include "sim/model/physics.hpp"
#include "sim/model/pids.hpp"
#include "sim/node/tenant.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/work/visible.hpp"
#include "sim/work/witness.hpp"

namespace gputare::sim {
namespace {

constexpr double usual_seconds = 2;
constexpr double steps_per_second = 1000;
constexpr double heavy_ramp_seconds = 0.3;
constexpr double wake_up_seconds = 0.02;
/// The longest that a change of the clock or a lost GPU goes unnoticed.
constexpr double slice_seconds = 0.05;

Result<Client> make_client(const Node& node, const WorkOptions& options) {
  const std::vector<VisibleGpu> visible = visible_gpus(node);
  if (visible.empty())
    return fail("no GPU is visible",
                "check CUDA_VISIBLE_DEVICES, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES");
  const auto ordinals = parse_gpu_set(options.gpus, std::min<std::size_t>(visible.size(), max_gpus));
  if (!ordinals) return failed_to("use --gpus", ordinals.error());
  Client client{.name = Name("work"),
                .type = options.type,
                .memory_bytes = options.memory_bytes,
                .managed_bytes = options.managed_bytes,
                .load = {.busy = options.busy},
                .from_second_thread = options.from_second_thread};
  for (unsigned ordinal = 0; ordinal < max_gpus; ++ordinal) {
    if (!ordinals->has(ordinal)) continue;
    client.gpus.add(visible[ordinal].gpu);
    client.mig_instance = visible[ordinal].mig_instance.value_or(0);
  }
  return client;
}

struct Phase {
  Load load;
  double seconds_left;
};

Phase phase_at(const WorkOptions& options, double elapsed) {
  Phase phase{
      {.busy = options.busy, .heaviness = options.heavy ? std::min(1.0, elapsed / heavy_ramp_seconds) : 0},
      slice_seconds};
  if (!options.burst) return phase;
  const auto [on, off] = *options.burst;
  const double into = std::fmod(elapsed, on + off);
  if (into >= on) phase.load.busy = 0;
  phase.seconds_left = std::min(slice_seconds, (into < on ? on : on + off) - into);
  return phase;
}

double whole_seconds(const Node& node, const WorkOptions& options) {
  return options.seconds.value_or(node.driver.replay_seconds.value_or(usual_seconds));
}

/// The seconds that `options` ask for, less the rests between bursts.
double working_seconds(const Node& node, const WorkOptions& options) {
  const double whole = whole_seconds(node, options);
  if (!options.burst) return whole;
  const auto [on, off] = *options.burst;
  return std::floor(whole / (on + off)) * on + std::min(on, std::fmod(whole, on + off));
}

/// A shell gives a background job /dev/null or the terminal, and neither is meant to end a hold.
bool input_is_a_pipe() {
  struct stat status{};
  return ::fstat(STDIN_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

class Job {
 public:
  Job(const Connection& connection, const WorkOptions& options, int key)
      : connection_(connection), options_(options), key_(key) {}

  Result<> run() const {
    const double start = connection_.shared().now();
    while (true) {
      const auto node = connection_.read();
      if (!node) return fail(node.error());
      const Client* client = std::ranges::find(node->clients, key_, &Client::key);
      if (client == node->clients.end()) return fail(node_has_ended());
      if (const auto lost = lost_gpu(*node, *client); lost && !options_.hold)
        return fail(fmt::format("GPU {} is lost", *lost));

      const double elapsed = node->now - start;
      const double left = seconds_left(*node, *client, elapsed);
      if (left <= 0) return {};
      const Phase phase = phase_at(options_, elapsed);
      if (phase.load != client->load) {
        if (const auto changed = change_load(*client, phase.load); !changed) return fail(changed.error());
      }
      const auto go_on = sleep(std::min(left, phase.seconds_left));
      if (!go_on) return fail(go_on.error());
      if (!*go_on) return {};
    }
  }

 private:
  static std::optional<unsigned> lost_gpu(const Node& node, const Client& client) {
    for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
      if (client.gpus.has(gpu) && node.condition(EventKind::lost, gpu) != nullptr) return gpu;
    }
    return std::nullopt;
  }

  Result<int> change_load(const Client& client, const Load& load) const {
    if (!options_.rest_clock_mhz || load.busy == client.load.busy) return connection_.ask(load);
    Event rest;
    rest.id = Name("rest");
    rest.gpus = client.gpus;
    if (load.busy > 0) {
      rest.kind = EventKind::end;
      rest.delay = wake_up_seconds;
      return connection_.ask(rest).and_then([&](int) { return connection_.ask(load); });
    }
    rest.kind = EventKind::slow_clock;
    rest.clock_mhz = options_.rest_clock_mhz;
    return connection_.ask(load).and_then([&](int) { return connection_.ask(rest); });
  }

  /// At the present speed.
  double seconds_left(const Node& node, const Client& client, double elapsed) const {
    if (options_.hold) return INFINITY;
    if (options_.busy == 0) return whole_seconds(node, options_) - elapsed;
    const double work_left = working_seconds(node, options_) * options_.busy - client.work_done;
    if (work_left <= 0) return 0;
    const double pace = speed(node, client);
    return pace > 0 ? work_left / pace : INFINITY;
  }

  /// False once the input that holds us has closed.
  Result<bool> sleep(double seconds) const {
    std::array<pollfd, 2> watched{{{connection_.descriptor(), POLLIN},
                                   {options_.hold && input_is_a_pipe() ? STDIN_FILENO : -1, POLLIN}}};
    ::poll(watched.data(), watched.size(), static_cast<int>(std::ceil(seconds * 1e3)));
    if (watched[0].revents != 0) return fail(node_has_ended());
    std::array<char, 256> ignored{};
    return watched[1].revents == 0 || ::read(STDIN_FILENO, ignored.data(), ignored.size()) > 0;
  }

  const Connection& connection_;
  const WorkOptions& options_;
  int key_;
};

/// CUDA's managed memory is a mapping of that device. This one is never touched, and stays until the exit.
Result<> map_managed_memory(const Folder& folder, std::uint64_t bytes) {
  const UniqueFd device(::open(folder.uvm_device().c_str(), O_RDWR | O_CLOEXEC));
  if (device && ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, device.get(), 0) != MAP_FAILED)
    return {};
  return fail("cannot map the managed memory: " + last_error().value().text(),
              "give --managed a smaller size");
}

Result<> work_in_this_thread(const Connection& connection, const WorkOptions& options) {
  const auto node = connection.read();
  if (!node) return fail(node.error());
  const auto client = make_client(*node, options);
  if (!client) return fail(client.error());
  const std::vector<UniqueFd> devices = open_devices(connection.folder(), *node, client->gpus);
  if (options.managed_bytes > 0 && node->driver.vendor == Vendor::nvidia) {
    if (auto mapped = map_managed_memory(connection.folder(), options.managed_bytes); !mapped) return mapped;
  }
  const UniqueFd pid_file(::open(connection.folder().pids().c_str(), O_RDWR | O_CLOEXEC));
  UniqueFd log(options.log ? ::open(options.log->c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)
                           : -1);
  if (options.log && !log) {
    const SystemError error = last_error().value();
    return fail(fmt::format("cannot open {}: {}", printable(*options.log), error.text()),
                "give --log a file that can be written");
  }
  const double start = connection.shared().now();
  const auto key = connection.ask(*client);
  if (!key) return fail(key.error());
  if (!publish_pid(pid_file.get(), *key))
    return fail("cannot lock the node's PID file: " + last_error().value().text());
  const std::jthread logger = log ? witness(connection.shared(), *key, std::move(log)) : std::jthread();
  if (options.hold)
    static_cast<void>(write_all(STDOUT_FILENO, fmt::format("work: holding, pid {}\n", ::getpid())));

  auto finished = Job(connection, options, *key).run();
  const double seconds = connection.shared().now() - start;
  static_cast<void>(connection.ask(Leave{}));
  if (!finished || options.hold) return finished;
  fmt::print("work: {:.3f} s, throughput {:.1f} steps/s\n", seconds,
             steps_per_second * working_seconds(*node, options) * options.busy / seconds);
  return {};
}

}  // namespace

Result<> work(const Connection& connection, const WorkOptions& options) {
  const auto where = options.from_second_thread ? std::launch::async : std::launch::deferred;
  return std::async(where, [&] { return work_in_this_thread(connection, options); }).get();
}

}  // namespace gputare::sim
