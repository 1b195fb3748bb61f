#include "sim/nvml/session.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "sim/model/link.hpp"

namespace gputare::sim::nvml {
namespace {

struct Session {
  std::mutex mutex;
  std::atomic<pid_t> owner = 0;
  unsigned users = 0;
  std::optional<Link> link;
  std::vector<int> device_files;

  void clear() {
    owner = 0;
    users = 0;
    link.reset();
    for (const int fd : device_files) ::close(fd);
    device_files.clear();
  }
};

// Never destroyed: a caller's threads may still be inside a call while its process exits.
Session& session() {
  static auto* const instance = new Session;
  return *instance;
}

constexpr unsigned handles_per_gpu = max_mig_instances + 1;

constexpr auto handles = [] {
  std::array<Device, std::size_t{max_gpus} * handles_per_gpu> all{};
  for (unsigned index = 0; index < all.size(); ++index) {
    const unsigned slot = index % handles_per_gpu;
    all[index] = {index / handles_per_gpu, slot == max_mig_instances ? no_instance : slot};
  }
  return all;
}();

}  // namespace

Place* place() {
  static Place* const instance = []() -> Place* {
    const auto folder = Folder::from_environment();
    if (!folder) return nullptr;
    auto shared = SharedNode::open(folder->model());
    return shared ? new Place{*folder, std::move(*shared)} : nullptr;
  }();
  return instance;
}

Status open_session(const Node& node) {
  Session& self = session();
  const std::scoped_lock lock(self.mutex);
  if (!session_is_open()) {
    self.clear();
    if (!self.link.emplace(place()->folder).ask(OpenDriver{})) return driver_not_loaded;
    for (unsigned minor = 0; minor < node.gpu_count(); ++minor) {
      self.device_files.push_back(::open(place()->folder.nvidia_device(minor).c_str(), O_RDWR | O_CLOEXEC));
    }
    self.owner = ::getpid();
  }
  ++self.users;
  return success;
}

void close_session() {
  Session& self = session();
  const std::scoped_lock lock(self.mutex);
  if (!self.link || --self.users > 0) return;
  self.link->ask(Leave{});
  self.clear();
}

bool session_is_open() { return session().owner == ::getpid(); }

Status request(const Change& change) {
  Session& self = session();
  const std::scoped_lock lock(self.mutex);
  return self.link && self.link->ask(change) ? success : unknown;
}

const Device* handle_of(unsigned gpu, unsigned mig_instance) {
  return &handles[gpu * handles_per_gpu + std::min(mig_instance, max_mig_instances)];
}

bool is_handle(const Device* device) {
  return std::ranges::any_of(handles, [&](const Device& handle) { return &handle == device; });
}

}  // namespace gputare::sim::nvml
