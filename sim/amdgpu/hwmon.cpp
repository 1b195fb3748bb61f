#include "sim/amdgpu/hwmon.hpp"

#include <fmt/format.h>

#include "sim/amdgpu/settings.hpp"
#include "sim/model/identity.hpp"
#include "sim/model/physics.hpp"
#include "sim/model/sensing.hpp"

namespace gputare::sim::amdgpu {
namespace {

std::string milli(double value) { return fmt::format("{:.0f}\n", value * 1e3); }
std::string mega(double value) { return milli(value * 1e3); }

template <class OfDie>
double sum_over_dies(const Node& node, unsigned gpu, OfDie of_die) {
  if (!reports_power(node, gpu)) return 0;
  double sum = 0;
  const unsigned end = std::min(gpu + node.gpus[gpu].spec().dies, node.gpu_count());
  for (unsigned die = gpu; die < end; ++die) sum += of_die(die);
  return sum;
}

template <unsigned (*Celsius)(const Node&, unsigned)>
void add_temperature(const Branch& hwmon, const Spec& spec, const std::string& prefix,
                     const std::string& label) {
  hwmon.sensor(prefix + "_input", [](const Node& node, unsigned gpu) { return milli(Celsius(node, gpu)); });
  hwmon.text(prefix + "_label", label + '\n');
  hwmon.text(prefix + "_crit", milli(spec.slowdown_celsius));
  hwmon.text(prefix + "_emergency", milli(spec.slowdown_celsius + 10));
}

std::string power(const Node& node, unsigned gpu) { return mega(std::round(card_watts(node, gpu))); }

std::string power_cap(const Node& node, unsigned gpu) {
  return mega(reports_power(node, gpu) ? node.gpus[gpu].settings.power_limit_watts : 0);
}

}  // namespace

bool reports_power(const Node& node, unsigned gpu) { return gpu % node.gpus[gpu].spec().dies == 0; }

double card_watts(const Node& node, unsigned gpu) {
  return sum_over_dies(node, gpu, [&](unsigned die) { return sensed_watts(node, die); });
}

double card_joules(const Node& node, unsigned gpu) {
  if (!node.gpus[gpu].spec().data_centre) return 0;
  return sum_over_dies(node, gpu,
                       [&](unsigned die) { return node.gpus[die].counters.joules.published_total(); });
}

unsigned edge_celsius(const Node& node, unsigned gpu) { return celsius(node, gpu) * 9 / 10; }
unsigned memory_celsius(const Node& node, unsigned gpu) { return celsius(node, gpu) * 17 / 20; }

void add_hwmon(const Branch& hwmon, const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  const bool mi3xx = xcp_cards(spec) > 0;
  hwmon.text("name", "amdgpu\n");

  hwmon.sensor("freq1_input",
               [](const Node& now, unsigned index) { return mega(sensed_clock_mhz(now, index)); });
  hwmon.text("freq1_label", "sclk\n");
  hwmon.sensor("freq2_input",
               [](const Node& now, unsigned index) { return mega(now.gpus[index].memory_mhz()); });
  hwmon.text("freq2_label", "mclk\n");

  if (!mi3xx) add_temperature<edge_celsius>(hwmon, spec, "temp1", "edge");
  add_temperature<celsius>(hwmon, spec, "temp2", "junction");
  add_temperature<memory_celsius>(hwmon, spec, "temp3", "mem");

  const bool has_power = reports_power(node, gpu);
  if (has_power) hwmon.sensor(mi3xx ? "power1_input" : "power1_average", power);
  hwmon.text("power1_label", "PPT\n");
  hwmon.sensor("power1_cap", power_cap, write_power_cap);
  hwmon.text("power1_cap_default", mega(has_power ? spec.limit_watts : 0));
  hwmon.text("power1_cap_min", mega(spec.min_limit_watts));
  hwmon.text("power1_cap_max", mega(has_power ? spec.max_limit_watts : 0));
}

}  // namespace gputare::sim::amdgpu
