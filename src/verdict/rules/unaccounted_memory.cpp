#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>

#include "base/quantity_text.hpp"
#include "ownership/ledger.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

/// What our processes held that have just left the list. In a container the driver drops a process from
/// it at its exit, before its memory is free, so a row of short-lived ones looks like a level floor.
class Departures {
 public:
  void add(Moment at, std::span<const Occupant> occupants, Bytes managed) {
    std::map<int, Bytes> present;
    for (const Occupant& occupant : occupants) {
      if (occupant.owner != Owner::ours && !occupant.presumed_ours) continue;
      const Bytes size = occupant.process.memory.value_or(Bytes{0});
      present[occupant.process.driver_pid] = size > Bytes{0} ? size : Bytes{INFINITY};
    }
    Bytes left{0};
    for (const auto& [pid, size] : present_)
      if (!present.contains(pid)) left += size;
    if (left > Bytes{0} || managed < managed_) left += managed_;
    managed_ = managed;
    present_ = std::move(present);
    if (left > Bytes{0}) recent_.emplace_back(at, left);
    while (recent_.size() > most_kept || (!recent_.empty() && at - recent_.front().first > longest_teardown))
      recent_.pop_front();
  }

  [[nodiscard]] Bytes memory() const {
    Bytes sum{0};
    for (const auto& [at, size] : recent_) sum += size;
    return sum;
  }

 private:
  static constexpr Seconds longest_teardown = 3s;
  static constexpr std::size_t most_kept = 64;

  std::map<int, Bytes> present_;
  Bytes managed_{0};
  std::deque<std::pair<Moment, Bytes>> recent_;
};

class UnaccountedMemory final : public Check {
 public:
  explicit UnaccountedMemory(const GpuCase& gpu) : gpu_(gpu) {}

  void on_occupants(Moment at, Place /*place*/, std::span<const Occupant> occupants) override {
    departures_.add(at, occupants, gpu_.managed_memory);
    // Some NVIDIA drivers give 0 bytes for every process in a container, whatever it holds.
    sizes_are_false_ =
        gpu_.info.vendor == Vendor::nvidia && std::ranges::any_of(occupants, [](const Occupant& occupant) {
          return occupant.process.memory == Reading<Bytes>{Bytes{0}};
        });
    has_desktop_ = has_desktop_ || std::ranges::count(occupants, Owner::desktop, &Occupant::owner) > 0;
  }

  void on_tick(const Tick& tick) override {
    const Reading<Bytes>& unlisted = tick.sample.unlisted_memory;
    if (tick.place == Place::before) {
      // With nobody listed, used memory serves where it moved too fast for the two reads to agree.
      const bool nobody_listed = tick.sample.process_count == Reading<Count>{Count{0}};
      if (unlisted) {
        opening_ = *unlisted;
      } else if (nobody_listed && tick.sample.memory_used) {
        opening_ = *tick.sample.memory_used;
      }
    } else if (tick.place == Place::during && unlisted && !sizes_are_false_) {
      weigh(tick.at, *unlisted);
    }
  }

  void conclude(Findings& findings) override {
    report_opening(findings);
    if (managed_when_) {
      findings.add(
          {Rule::presumed_ours, "managed-memory", managed_when_,
           to_text(managed_) + " that no process is listed with is taken for the command's managed memory"});
    }
    const auto found = ledger_ ? ledger_->close() : std::nullopt;
    if (!found) return;

    const Moment start = gpu_.run.window.whole().first;
    Evidence evidence{Rule::unknown_process, "unaccounted-memory",
                      Span{start + found->first, start + found->last},
                      to_text(found->amount) + " appeared that no listed process holds"};
    if (may_hide_a_process()) {
      evidence.message += ", and this PID namespace may hide processes";
      evidence.next_step = way_to_see_all_processes(gpu_.info.sandboxed) +
                           "; if the benchmark uses managed memory, "
                           "add --rule unknown-process=note";
    } else {
      evidence.message += gpu_.info.shares_host_memory ? "; the host also uses this memory"
                                                       : "; managed memory shows this way";
      evidence.only_a_note = true;
    }
    findings.add(std::move(evidence));
  }

 private:
  void weigh(Moment at, Bytes unlisted) {
    if (!opening_) opening_ = unlisted;
    if (!ledger_) ledger_.emplace(*opening_, gpu_.thresholds());
    const Bytes managed = std::min(gpu_.managed_memory, unlisted - *opening_);
    if (managed > Bytes{0} && managed > gpu_.thresholds().unaccounted_memory) {
      extend(managed_when_, at);
      managed_ = std::max(managed_, managed);
    }
    const Bytes rest = unlisted - gpu_.managed_memory;
    const bool may_be_ours = rest - *opening_ <= departures_.memory();
    ledger_->add(at - gpu_.run.window.whole().first, may_be_ours ? *opening_ : rest);
  }

  [[nodiscard]] bool may_hide_a_process() const {
    return !gpu_.node.lists_are_complete && !gpu_.info.shares_host_memory;
  }

  /// The ledger starts from the opening level, so that level must be one that the gate would pass. The gate
  /// may have been skipped, or a tenant may have come after it, while the clocks were being locked.
  void report_opening(Findings& findings) const {
    if (!opening_ || gpu_.info.shares_host_memory) return;
    const bool headless = !gpu_.info.display_active && !has_desktop_;
    const auto limit = memory_limit(gpu_.run.policy.gate.max_memory, gpu_.info, headless);
    if (!limit || *opening_ <= *limit) return;

    const Moment start = gpu_.run.window.whole().first;
    findings.add({Rule::unknown_process, "opening-memory", Span{start, start},
                  fmt::format("{} that no listed process holds was already in use{}", to_text(*opening_),
                              may_hide_a_process() ? ", and this PID namespace may hide processes" : ""),
                  gpu_.run.gate_skipped
                      ? "drop --no-wait, to wait until it is free; if it is harmless, raise --max-memory"
                      : "run again: it came just after the gate had opened",
                  !may_hide_a_process()});
  }

  const GpuCase& gpu_;
  bool sizes_are_false_ = false;
  bool has_desktop_ = false;
  std::optional<Bytes> opening_;
  Departures departures_;
  std::optional<Ledger> ledger_;
  std::optional<Span> managed_when_;
  Bytes managed_{0};
};

}  // namespace

std::unique_ptr<Check> unaccounted_memory(const GpuCase& gpu) {
  return std::make_unique<UnaccountedMemory>(gpu);
}

}  // namespace gputare::rules
