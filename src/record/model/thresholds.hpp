#pragma once

#include "base/time.hpp"
#include "base/units.hpp"

namespace gputare {

/// The thresholds that a user can change in a config file. A record stores them. Limits that describe a
/// driver or that bound the judge's memory are not meant to be changed, and are constants beside the code
/// that uses them.
struct Thresholds {
  Ratio busy = percent(50);
  Ratio fully_busy = percent(90);
  /// Idle MI350X and MI355X guests have read 9 to 11%.
  Ratio working = percent(12);
  /// Utilization, mean power and reasons may lag the clock by this long, so each end of a busy stretch may be
  /// a rest, and a reason speaks for its neighbours.
  Seconds busy_edge = 1s;
  /// On real NVIDIA GPUs, utilization has been seen to lag by 0.33 s at most.
  Seconds steady_edge = 500ms;
  /// A working GPU's clock that stays low for this long is neither waking up nor coming to rest.
  Seconds dwell_time = 600ms;
  /// A load of this share of the run's heaviest one is no reason for a lower clock.
  Ratio same_load = percent(75);
  /// A desktop's process that keeps so much of the GPU's time is a load of its own.
  Ratio desktop_busy = percent(25);

  Ratio off_lock_share = percent(1);
  Ratio lock_tolerance_nvidia = percent(2);
  Ratio lock_tolerance_amd = percent(5);

  Ratio slow_clock{1.0 / 3};
  Seconds slow_clock_time = 1s;
  /// A GeForce works at 81% of its top clock or more, and a data-centre GPU at all of it.
  Ratio low_clock{2.0 / 3};
  /// NVIDIA's GPUs idle below this share of their top clock, if they slow down at all.
  Ratio idle_clock = percent(20);
  /// Below the power limit, real NVIDIA clocks stay within 3% under steady work.
  Ratio clock_fall = percent(8);
  /// We know of no time series of a real AMD GPU, so only a deep fall counts there.
  Ratio clock_fall_amd = percent(25);
  /// A few boost steps, as a GPU warms up, are not worth a note.
  Ratio clock_move = percent(5);
  /// Where the driver names no reasons, the power limit may hold the clock down once the power reaches the
  /// first of these shares of that limit, and surely does from the second.
  Ratio near_power_limit = percent(80);
  Ratio at_power_limit = percent(95);
  /// The share of the time between two samples by which the power-cap counter must grow.
  Ratio power_counter_share = percent(10);

  /// A share of the top memory clock. A GeForce runs CUDA a few percent below that, and an MI300X's lowest is
  /// 69%.
  Ratio slow_memory_clock = percent(60);
  /// With less memory traffic than this, a governor may slow the memory of a busy GPU.
  Ratio memory_traffic = percent(5);

  /// The least growth of a thermal or power-brake counter that counts.
  Seconds throttled_time = 1ms;
  /// A GPU that stays this far below its temperature limit is not slowed by heat.
  Celsius thermal_margin{10};
  /// The limit for a GPU that names none. A GeForce's target temperature is the lowest of any card's.
  Celsius assumed_temperature_limit{83};
  /// The bare hardware-slowdown bit also flashes during a clock change.
  Seconds hardware_slowdown_time = 500ms;
  Ratio power_capped_share = percent(1);

  /// Corrected errors contaminate a run once there are so many, and they come this often on average.
  Count corrected_errors{100};
  Seconds corrected_error_interval = 1s;

  Seconds gap_time = 3s;
  Ratio gap_share = percent(5);
  /// A loaded host delays a sample now and then. Samples this far apart are late, not missing.
  Seconds late_sample_time = 500ms;
  /// Readings that stop for this long have stalled, which may take up so much of the working time.
  Seconds stall_time = 1s;
  Ratio stall_share = percent(1);

  Bytes unaccounted_memory = mebibytes(128);
  Bytes unaccounted_spread = mebibytes(32);
  /// How long unaccounted memory must stay, from its first sample to its last. A process that lives for half
  /// a second spans this even if one of those samples is late.
  Seconds unaccounted_time = 250ms;

  Ratio straggler = percent(5);
  Ratio host_load = percent(50);
  Ratio host_throttled = percent(5);
  Ratio host_starved = percent(10);

  /// NVIDIA's energy counter moves about every 100 ms.
  Seconds energy_window = 200ms;
  Ratio energy_disagreement = percent(15);
  /// A fully busy GPU draws at least this much of its power limit, even with the smallest kernels.
  Ratio least_busy_power = percent(10);

  /// Calls `visit(key, member)` for each threshold. Records and config files use these keys.
  template <class Self, class Visit>
  static void for_each(Self& self, Visit&& visit) {
    visit("busy_ratio", self.busy);
    visit("fully_busy_ratio", self.fully_busy);
    visit("working_ratio", self.working);
    visit("busy_edge_seconds", self.busy_edge);
    visit("dwell_seconds", self.dwell_time);
    visit("steady_edge_seconds", self.steady_edge);
    visit("same_load_ratio", self.same_load);
    visit("desktop_busy_ratio", self.desktop_busy);
    visit("off_lock_share_ratio", self.off_lock_share);
    visit("lock_tolerance_nvidia_ratio", self.lock_tolerance_nvidia);
    visit("lock_tolerance_amd_ratio", self.lock_tolerance_amd);
    visit("slow_clock_ratio", self.slow_clock);
    visit("slow_clock_seconds", self.slow_clock_time);
    visit("low_clock_ratio", self.low_clock);
    visit("idle_clock_ratio", self.idle_clock);
    visit("clock_fall_ratio", self.clock_fall);
    visit("clock_fall_amd_ratio", self.clock_fall_amd);
    visit("clock_move_ratio", self.clock_move);
    visit("near_power_limit_ratio", self.near_power_limit);
    visit("at_power_limit_ratio", self.at_power_limit);
    visit("power_counter_share_ratio", self.power_counter_share);
    visit("slow_memory_clock_ratio", self.slow_memory_clock);
    visit("memory_traffic_ratio", self.memory_traffic);
    visit("throttled_seconds", self.throttled_time);
    visit("thermal_margin_celsius", self.thermal_margin);
    visit("assumed_temperature_limit_celsius", self.assumed_temperature_limit);
    visit("hardware_slowdown_seconds", self.hardware_slowdown_time);
    visit("power_capped_share_ratio", self.power_capped_share);
    visit("corrected_error_count", self.corrected_errors);
    visit("corrected_error_interval_seconds", self.corrected_error_interval);
    visit("gap_seconds", self.gap_time);
    visit("gap_share_ratio", self.gap_share);
    visit("late_sample_seconds", self.late_sample_time);
    visit("stall_seconds", self.stall_time);
    visit("stall_share_ratio", self.stall_share);
    visit("unaccounted_memory_bytes", self.unaccounted_memory);
    visit("unaccounted_spread_bytes", self.unaccounted_spread);
    visit("unaccounted_seconds", self.unaccounted_time);
    visit("straggler_ratio", self.straggler);
    visit("host_load_ratio", self.host_load);
    visit("host_throttled_ratio", self.host_throttled);
    visit("host_starved_ratio", self.host_starved);
    visit("energy_window_seconds", self.energy_window);
    visit("energy_disagreement_ratio", self.energy_disagreement);
    visit("least_busy_power_ratio", self.least_busy_power);
  }
};

}  // namespace gputare
