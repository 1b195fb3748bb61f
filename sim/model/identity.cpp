#include "sim/model/identity.hpp"

#include <algorithm>
#include <array>
#include <cinttypes>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>

namespace gputare::sim {
namespace {

using Order = std::array<unsigned, max_gpus>;
constexpr Order kfd_order{1, 3, 0, 2, 5, 7, 4, 6, 9, 11, 8, 10, 13, 15, 12, 14};
constexpr Order probe_order{4, 6, 7, 5, 2, 1, 3, 0, 12, 14, 15, 13, 10, 9, 11, 8};
constexpr Order buses{0x18, 0x2a, 0x3a, 0x5d, 0x9a, 0xab, 0xba, 0xdb,
                      0xe1, 0xe4, 0xe7, 0xea, 0xed, 0xf0, 0xf3, 0xf6};

std::vector<unsigned> present(const Node& node, const Order& order) {
  std::vector<unsigned> gpus;
  std::ranges::copy_if(order, std::back_inserter(gpus), [&](unsigned gpu) { return gpu < node.gpu_count(); });
  return gpus;
}

unsigned place_in(const std::vector<unsigned>& order, unsigned gpu) {
  return static_cast<unsigned>(std::ranges::find(order, gpu) - order.begin());
}

/// Looks random, but is the same on every node and in every run.
std::uint64_t serial(unsigned gpu, unsigned part) { return std::mt19937_64(gpu * 100 + part)(); }

std::string hex(std::uint64_t value) {
  std::array<char, 17> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64, value);
  return digits.data();
}

std::string dashed_uuid(unsigned gpu, unsigned part) {
  std::string text = hex(serial(gpu, part)) + hex(serial(gpu, part + 1));
  for (const std::size_t place : {20U, 16U, 12U, 8U}) text.insert(place, 1, '-');
  return text;
}

}  // namespace

std::string marked_version(const Driver& driver) { return std::string(driver.version.view()) + "-sim"; }

unsigned pci_bus(unsigned gpu) { return buses[gpu]; }

std::string pci_address(const Node& node, unsigned gpu) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:00.0", node.gpus[gpu].spec().pci_domain, pci_bus(gpu));
  return text.data();
}

std::string uuid(const Node& node, unsigned gpu) {
  return "GPU-" + (node.driver.vendor == Vendor::amd ? hex(unique_id(gpu)) : dashed_uuid(gpu, 0));
}

std::string nvml_uuid(const Node& node, unsigned gpu) {
  return node.driver.bare_uuids ? dashed_uuid(gpu, 0) : uuid(node, gpu);
}

std::string mig_uuid(unsigned gpu, unsigned instance) { return "MIG-" + dashed_uuid(gpu, 10 + 2 * instance); }

std::uint64_t unique_id(unsigned gpu) { return serial(gpu, 2); }

unsigned kfd_gpu_id(unsigned gpu) {
  return 10'007 + 3'301 * place_in({probe_order.begin(), probe_order.end()}, gpu);
}

unsigned device_minor(const Node& node, unsigned gpu) { return place_in(present(node, probe_order), gpu); }

unsigned xcp_cards(const Spec& spec) { return spec.gpu_metrics_content > 3 ? 7 : 0; }

unsigned drm_card(const Node& node, unsigned gpu) {
  unsigned card = 1;  // card0 is the BMC's.
  for (const unsigned earlier : present(node, probe_order)) {
    if (earlier == gpu) break;
    card += 1 + xcp_cards(node.gpus[earlier].spec());
  }
  return card;
}

std::vector<unsigned> runtime_order(const Node& node) {
  if (node.driver.vendor == Vendor::amd) return present(node, kfd_order);
  std::vector<unsigned> order(node.gpu_count());
  std::iota(order.begin(), order.end(), 0U);
  std::ranges::sort(order, std::greater{}, [&](unsigned gpu) {
    return std::pair(node.gpus[gpu].spec().speed_rank, max_gpus - gpu);
  });
  return order;
}

unsigned runtime_ordinal(const Node& node, unsigned gpu) { return place_in(runtime_order(node), gpu); }

}  // namespace gputare::sim
