// As much of libdcgm as it takes to watch profiling counters. It opens no socket: the scenario says whether
// a host engine is there.
#include <unistd.h>

#include <cmath>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "sim/dcgm/abi.hpp"
#include "sim/model/folder.hpp"
#include "sim/model/identity.hpp"
#include "sim/model/peaks.hpp"
#include "sim/model/sensing.hpp"
#include "sim/model/shared.hpp"

namespace gputare::sim::dcgm {
namespace {

constexpr Handle host_engine = 1;
constexpr Handle embedded_engine = 2;
constexpr unsigned uuid_field = 54;
constexpr unsigned first_field = 1001;
constexpr unsigned last_field = 1012;
constexpr std::size_t most_groups = 64;
constexpr std::int64_t start_microseconds = 1'800'000'000'000'000;

struct Watch {
  double period = 0;
  CounterSample sample;
  std::optional<double> mean;
};

struct Client {
  std::mutex mutex;
  std::optional<SharedNode> shared;
  Handle engine = 0;
  Handle last_group = 100;
  /// Of GPUs and of fields alike.
  std::map<Handle, std::vector<unsigned>> groups;
  std::set<std::string> field_group_names;
  /// By GPU and field.
  std::map<std::pair<unsigned, unsigned>, Watch> watches;
};

Client& client() {
  static auto* const instance = new Client;
  return *instance;
}

template <class Body>
Status on_node(const char* function, Body body) {
  Client& self = client();
  const std::scoped_lock lock(self.mutex);
  const auto node = self.shared ? self.shared->read() : std::nullopt;
  if (!node) return uninitialized;
  self.shared->count_call(function);
  return body(self, *node);
}

template <class Body>
Status on_engine(const char* function, Handle engine, Body body) {
  return on_node(function, [&](Client& self, const Node& node) {
    return engine == 0 || engine != self.engine ? no_connection : body(self, node);
  });
}

/// DCGM's ids follow no other order, so that a caller must go by UUID.
unsigned gpu_of(const Node& node, unsigned id) { return node.gpu_count() - 1 - id; }

Status add_group(Client& self, std::vector<unsigned> members, Handle* out) {
  if (self.groups.size() >= most_groups) return bad_parameter;
  self.groups[*out = ++self.last_group] = std::move(members);
  return ok;
}

Status may_watch(const Client& self, const Node& node, unsigned gpu, unsigned field) {
  const Spec& spec = node.gpus[gpu].spec();
  if (field < first_field || field > last_field) return not_supported;
  if (!spec.data_centre) return profiling_not_supported;
  if (self.engine == embedded_engine && !node.driver.obeys(::geteuid())) return requires_root;
  // One lock covers the machine, whichever GPU the other profiler is on.
  if (std::ranges::count(node.conditions, EventKind::profiler, &Event::kind) > 0)
    return profiling_library_error;
  const bool is_nvlink = static_cast<Engine>(field - first_field) >= Engine::nvlink_tx;
  return is_nvlink && peaks_of(spec).nvlink == 0 ? not_supported : ok;
}

void fill_counter(FieldValue& out, Watch& watch, const CounterSample& now) {
  const auto engine = static_cast<Engine>(out.field - first_field);
  if (now.seconds - watch.sample.seconds >= 0.9 * watch.period) {
    watch.mean = now.mean_since(watch.sample, engine);
    watch.sample = now;
  }
  out.status = watch.mean ? ok : no_data;
  out.microseconds = start_microseconds + std::llround(watch.sample.seconds * 1e6);
  const bool blank = !watch.mean || std::isnan(*watch.mean);
  out.type = engine < Engine::pcie_tx ? std::uint16_t{'d'} : std::uint16_t{'i'};
  if (out.type == 'd') {
    out.real = blank ? blank_real : *watch.mean;
  } else {
    out.integer = blank ? blank_integer : std::llround(*watch.mean);
  }
}

void fill_value(Client& self, const Node& node, FieldValue& out) {
  const unsigned gpu = gpu_of(node, out.entity.id);
  if (out.field == uuid_field) {
    out.type = 's';
    out.text = {};
    nvml_uuid(node, gpu).copy(out.text.data(), out.text.size() - 1);
  } else if (const auto watch = self.watches.find({gpu, out.field}); watch != self.watches.end()) {
    fill_counter(out, watch->second, CounterSample::of(node, gpu));
  } else {
    out.status = not_watched;
  }
}

Status leave(const char* function, Handle engine, Handle wanted) {
  return on_engine(function, engine, [&](Client& self, const Node&) {
    if (engine != wanted) return bad_parameter;
    self.engine = 0;
    self.watches.clear();
    return ok;
  });
}

}  // namespace

extern "C" {

Status dcgmInit() {
  const std::scoped_lock lock(client().mutex);
  if (const auto folder = Folder::from_environment()) client().shared = SharedNode::open(folder->model());
  return client().shared ? ok : uninitialized;
}

Status dcgmShutdown() {
  return on_node(__func__, [](Client&, const Node&) { return ok; });
}

Status dcgmConnect_v2(const char* /*address*/, const Connection* connection, Handle* out) {
  return on_node(__func__, [&](Client& self, const Node& node) {
    if (connection->version != second_version<Connection>) return version_mismatch;
    if (node.driver.dcgm != Dcgm::running) return no_connection;
    *out = self.engine = host_engine;
    return ok;
  });
}

Status dcgmStartEmbedded(unsigned /*mode*/, Handle* out) {
  return on_node(__func__, [&](Client& self, const Node&) {
    *out = self.engine = embedded_engine;
    return ok;
  });
}

Status dcgmDisconnect(Handle engine) { return leave(__func__, engine, host_engine); }
Status dcgmStopEmbedded(Handle engine) { return leave(__func__, engine, embedded_engine); }

Status dcgmGetAllSupportedDevices(Handle engine, unsigned* ids, int* count) {
  return on_engine(__func__, engine, [&](Client&, const Node& node) {
    for (unsigned id = 0; id < node.gpu_count(); ++id) ids[id] = id;
    *count = static_cast<int>(node.gpu_count());
    return ok;
  });
}

Status dcgmGroupCreate(Handle engine, unsigned type, const char* /*name*/, Handle* out) {
  return on_engine(__func__, engine, [&](Client& self, const Node&) {
    return type == 1 ? add_group(self, {}, out) : not_supported;
  });
}

Status dcgmGroupAddDevice(Handle engine, Handle group, unsigned id) {
  return on_engine(__func__, engine, [&](Client& self, const Node& node) {
    if (!self.groups.contains(group) || id >= node.gpu_count()) return bad_parameter;
    self.groups[group].push_back(gpu_of(node, id));
    return ok;
  });
}

Status dcgmGroupDestroy(Handle engine, Handle group) {
  return on_engine(__func__, engine, [&](Client& self, const Node&) {
    return self.groups.erase(group) > 0 ? ok : not_configured;
  });
}

Status dcgmFieldGroupCreate(Handle engine, int count, const std::uint16_t* fields, const char* name,
                            Handle* out) {
  return on_engine(__func__, engine, [&](Client& self, const Node&) {
    if (!self.field_group_names.emplace(name).second) return duplicate_key;
    return add_group(self, {fields, fields + count}, out);
  });
}

Status dcgmWatchFields(Handle engine, Handle gpus, Handle fields, long long period_microseconds,
                       double /*kept_seconds*/, int /*kept_samples*/) {
  return on_engine(__func__, engine, [&](Client& self, const Node& node) {
    if (!self.groups.contains(gpus) || !self.groups.contains(fields)) return not_configured;
    for (const unsigned gpu : self.groups[gpus]) {
      for (const unsigned field : self.groups[fields]) {
        if (const Status status = may_watch(self, node, gpu, field); status != ok) return status;
        self.watches[{gpu, field}] = {static_cast<double>(period_microseconds) / 1e6,
                                      CounterSample::of(node, gpu)};
      }
    }
    return ok;
  });
}

Status dcgmUnwatchFields(Handle engine, Handle gpus, Handle fields) {
  return on_engine(__func__, engine, [&](Client& self, const Node&) {
    if (!self.groups.contains(gpus) || !self.groups.contains(fields)) return not_configured;
    for (const unsigned gpu : self.groups[gpus])
      for (const unsigned field : self.groups[fields]) self.watches.erase({gpu, field});
    return ok;
  });
}

Status dcgmEntitiesGetLatestValues(Handle engine, const Entity* entities, unsigned entity_count,
                                   const std::uint16_t* fields, unsigned field_count, unsigned /*flags*/,
                                   FieldValue* out) {
  return on_engine(__func__, engine, [&](Client& self, const Node& node) {
    for (const Entity entity : std::span{entities, entity_count}) {
      if (entity.kind != 1 || entity.id >= node.gpu_count()) return bad_parameter;
      for (const std::uint16_t field : std::span{fields, field_count}) {
        if (out->version != second_version<FieldValue>) return version_mismatch;
        *out = {.version = out->version, .entity = entity, .field = field};
        fill_value(self, node, *out++);
      }
    }
    return ok;
  });
}

}  // extern "C"
}  // namespace gputare::sim::dcgm
