// The names and numberings of a node's GPUs. A GPU's index is its place in PCI order; as on real
// nodes, the other orders differ from that and from each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sim/model/node.hpp"

namespace gputare::sim {

/// The driver's version, with the mark that tells gputare that the node is simulated.
std::string marked_version(const Driver& driver);

unsigned pci_bus(unsigned gpu);
/// As the kernel writes it: 0000:18:00.0.
std::string pci_address(const Node& node, unsigned gpu);

std::string uuid(const Node& node, unsigned gpu);
/// As NVML and nvidia-smi give it, which on a Jetson is without the prefix that CUDA asks for.
std::string nvml_uuid(const Node& node, unsigned gpu);
std::string mig_uuid(unsigned gpu, unsigned instance);
/// AMD's serial number.
std::uint64_t unique_id(unsigned gpu);
unsigned kfd_gpu_id(unsigned gpu);

/// The N of /dev/nvidiaN.
unsigned device_minor(const Node& node, unsigned gpu);
/// The N of /sys/class/drm/cardN.
unsigned drm_card(const Node& node, unsigned gpu);
/// The cards of `amdgpu_xcp` partitions that follow a GPU's own.
unsigned xcp_cards(const Spec& spec);

/// The indexes in the order of CUDA (fastest first) or of KFD and HIP.
std::vector<unsigned> runtime_order(const Node& node);
unsigned runtime_ordinal(const Node& node, unsigned gpu);

}  // namespace gputare::sim
