#pragma once

// What `doctor` finds, and how it is shown.

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "commands/health/deadline.hpp"
#include "commands/health/snapshot.hpp"
#include "output/style.hpp"
#include "session/config/layers.hpp"

namespace gputare::health {

enum class Severity {
  fine,
  absent,   // and nothing here needs it
  lacking,  // a part of gputare cannot work, or sees less
  broken,   // gputare cannot do its main job
};

constexpr auto names(Severity /*tag*/) {
  return std::to_array<Named<Severity>>({{Severity::fine, "ok"},
                                         {Severity::absent, "absent"},
                                         {Severity::lacking, "lacking"},
                                         {Severity::broken, "broken"}});
}

struct Item {
  std::string topic;
  Severity severity = Severity::fine;
  std::string found;
  std::string next_step;
  /// The GPUs that the item is about. `found` does not name them.
  std::vector<int> gpus;
};

struct Diagnosis {
  std::string kernel;
  std::string distribution;
  std::string libc;
  std::string user;
  /// The environment variables that steer gputare or a GPU's runtime.
  std::vector<std::pair<std::string, std::string>> variables;
  std::vector<Item> items;
  NodeSnapshot snapshot;

  /// Adds an item, or joins it to one that says the same of other GPUs.
  void add(Item item);
};

void describe_system(Diagnosis& diagnosis);
void diagnose_state_folder(const CheckOptions& options, Diagnosis& diagnosis);
void diagnose_slurm(Diagnosis& diagnosis);

// These need `snapshot` to be filled in.
void diagnose_pid_view(const CheckOptions& options, Diagnosis& diagnosis);
void diagnose_drivers(const CheckOptions& options, Diagnosis& diagnosis);
void diagnose_gpus(Diagnosis& diagnosis);
void diagnose_privilege(const CheckOptions& options, Diagnosis& diagnosis);
void diagnose_libraries(Diagnosis& diagnosis);

std::string doctor_text(const Diagnosis& diagnosis, const Style& style);
std::string doctor_json(const Diagnosis& diagnosis);

/// `gputare doctor`. It changes nothing, and returns by --timeout, counted from `start`.
Result<HealthReport> diagnose(const Flags& flags, const Style& style, Time start);

}  // namespace gputare::health
