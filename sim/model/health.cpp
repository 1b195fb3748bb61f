#include "sim/model/health.hpp"

#include "sim/model/physics.hpp"

namespace gputare::sim {

Repairs repairs(const Node& node, unsigned gpu, EventKind kind) {
  const Event* event = node.condition(kind, gpu);
  return event != nullptr ? event->repairs : Repairs{};
}

PcieLink pcie_link(const Node& node, unsigned gpu) {
  const Spec& spec = node.gpus[gpu].spec();
  const Event* event = node.condition(EventKind::link, gpu);
  PcieLink link = event != nullptr ? event->link : PcieLink{};
  const bool is_t4 = spec.architecture == Architecture::turing;
  const bool is_recent = spec.data_centre && spec.architecture != Architecture::ampere && spec.dies == 1;
  if (link.top_generation == 0) link.top_generation = is_t4 ? 3 : 4 + static_cast<unsigned>(is_recent);
  if (link.top_width == 0) link.top_width = 16;

  const bool rests = (is_t4 || !spec.data_centre) && utilization_percent(node, gpu) == 0;
  if (link.generation == 0) link.generation = rests ? 1 : link.top_generation;
  if (link.width == 0) link.width = rests && spec.radeon != Radeon::none ? 1 : link.top_width;
  return link;
}

std::string vbios_version(const Node& node, unsigned gpu) {
  if (const Event* event = node.condition(EventKind::vbios, gpu)) return std::string(event->text.view());
  return node.driver.vendor == Vendor::amd ? "113-SIMULATED" : "96.00.00.00.01";
}

}  // namespace gputare::sim
