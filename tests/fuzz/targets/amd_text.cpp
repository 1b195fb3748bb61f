// amdgpu's text: fdinfo, the clock tables, and KFD's files of nodes and processes.

#include <array>
#include <cmath>

#include "fuzz/target.hpp"
#include "node/driver/amd/clock_tables.hpp"
#include "node/driver/amd/discovery.hpp"
#include "node/driver/amd/fdinfo.hpp"
#include "node/driver/amd/processes.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "record/codec/codec.hpp"

namespace gputare::fuzz {
namespace {

bool is_amount(double value) { return std::isfinite(value) && value >= 0; }

void check_fdinfo(std::string_view text) {
  const auto client = amd::parse_fdinfo(text);
  if (!client) return;
  require(text.find("amdgpu") != std::string_view::npos, "another driver's client is none");
  require(parse_pci_address(to_text(client->gpu)) == client->gpu, "an address reads back");
  for (const auto& size : {client->vram, client->gtt})
    require(size ? is_amount(size->value) : size.is(Missing::garbled), "memory is finite or garbled");
  require(!client->engine_time ||
              (is_amount(client->engine_time->count()) && text.find("drm-engine-") != std::string_view::npos),
          "an engine's time comes from its line");
}

void check_clock_tables(std::string_view text) {
  const auto levels = amd::parse_clock_levels(text);
  for (const auto& range : {levels, amd::parse_clock_limits(text), amd::parse_overdrive_range(text)})
    require(!range || (is_amount(range->floor.value) && range->floor <= range->ceiling), "a range rises");
  const auto numbered = amd::parse_numbered_levels(text);
  require(numbered.empty() ? !levels
                           : levels == amd::ClockRange{numbered.begin()->first, numbered.rbegin()->first},
          "the range of the levels is from the lowest to the highest");
}

void check_kfd_node(std::string_view properties, std::string_view gpu_id, std::string_view bank) {
  scratch_file("kfd/topology/nodes/1/properties", properties);
  scratch_file("kfd/topology/nodes/1/gpu_id", gpu_id);
  scratch_file("kfd/topology/nodes/1/mem_banks/0/properties", bank);
  const auto topology = amd::read_kfd_topology(scratch_folder() / "kfd");
  if (topology.nodes.empty()) {
    require(topology.unread || properties.find("simd_count") != std::string_view::npos,
            "only a CPU's node is left out in silence");
    return;
  }
  const amd::KfdNode& node = topology.nodes.front();
  require(parse_pci_address(to_text(node.location)) == node.location, "a node's address is a real one");
  require(!node.top_clock || node.top_clock->value > 0, "no top clock is zero");
  require(node.gpu_id == amd::parse_number(gpu_id), "a node's id is its file's");
  require_printable(amd::compute_units(topology.nodes).front().uuid);
  const auto size = amd::bank_size(topology.nodes);
  require(!size || (is_amount(size->value) && bank.find("size_in_bytes") != std::string_view::npos),
          "a size comes from its line");
}

void check_kfd_process(std::string_view vram, std::string_view queue, std::string_view evicted) {
  constexpr std::array<std::uint64_t, 1> gpu_ids{7};
  scratch_file("kfd/proc/42/vram_7", vram);
  scratch_file("kfd/proc/42/queues/0/gpuid", queue);
  scratch_file("kfd/proc/42/stats_7/evicted_ms", evicted);
  const auto processes = amd::read_kfd_processes(scratch_folder() / "kfd/proc", gpu_ids);
  if (!processes) return;
  const auto bytes = amd::parse_number(vram);
  if (processes->on_gpu.empty()) {
    require(bytes && *bytes == 0, "a process whose memory cannot be read does not vanish");
    return;
  }
  const GpuProcess& process = processes->on_gpu.front();
  require(process.memory.has_value() == bytes.has_value(), "garbled memory is not zero");
  require(decode_event(encode(Event{.body = ProcessesListed{.processes = {process}}})).has_value(),
          "whatever the driver says can be recorded");
  require(process.evicted_time.has_value() == amd::parse_number(evicted).has_value(), "nor is garbled time");
}

/// A text, and then perhaps five more of KFD's files.
void check_amd_text(std::string_view input) {
  // An attribute is read as one page.
  input = input.substr(0, 4096);
  const auto text = take_part(input);
  check_fdinfo(text);
  check_clock_tables(text);
  if (input.empty()) return;
  std::array<std::string_view, 5> files;
  for (auto& file : files) file = take_part(input);
  check_kfd_node(text, files[0], files[1]);
  check_kfd_process(files[2], files[3], files[4]);
}

Texts amd_text_seeds() {
  return {
      std::string("pos:\t0\ndrm-driver:\tamdgpu\ndrm-client-id:\t12\ndrm-pdev:\t0000:03:00.0\n"
                  "drm-resident-vram:\t1196292 KiB\ndrm-memory-gtt:\t2 MiB\ndrm-engine-gfx:\t5 ns\n"),
      "S: 19Mhz *\n0: 500Mhz\n1: 0Mhz\n2: 2100Mhz\n",
      "OD_SCLK:\n0: 500Mhz\n1: 2500Mhz\nOD_MCLK:\n0: 97Mhz\nOD_RANGE:\nSCLK:     500Mhz       3000Mhz\n",
      std::string("simd_count 1216\ngfx_target_version 90402\ndevice_id 29857\nlocation_id 25856\ndomain 0\n"
                  "drm_render_minor 128\nunique_id 1234567890\nmax_engine_clk_fcompute 2100\n"
                  "\f7\n\fheap_type 1\nsize_in_bytes 206141652992\n\f4096\n\f7\n\f0\n"),
      "simd_count 0\n\f0\n\f\f0\n\f7\n\f15\n"};
}

const Registration amd_text{[] {
  return Target{"amd_text",
                check_amd_text,
                amd_text_seeds,
                {"drm-memory-vram", "drm-resident-gtt", "drm-engine-compute", "kB", "GiB", "mV", ":", "\f"}};
}};

}  // namespace
}  // namespace gputare::fuzz
