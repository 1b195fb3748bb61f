#include "session/config/flags/load.hpp"

#include <array>

#include "base/quantity_text.hpp"
#include "session/config/values.hpp"

namespace gputare {
namespace {

constexpr Text load_group =
    "The load (idle, duty-cycle, sm-count, occupancy, tensor, dram, fp64, fp32, fp16, pcie-tx, pcie-rx,\n"
    "nvlink-tx, nvlink-rx, memory; or a DCGM field from 1001 to 1012)";

// clang-format off
constexpr std::array load_table{
    Option{"level", "PERCENT", load_group,
           "Of the SMs for sm-count, of their threads for occupancy, of the free memory for memory, else of the time "
           "(default: 100%; for memory 50%)",
           command::load, [](Options& o, Text t) { return store(o.load.level, parse_share(t)); }},
    Option{"duration", "DURATION", load_group, "How long each load runs; also -d (default: until interrupted)",
           command::load, [](Options& o, Text t) { return store(o.load.duration, parse_at_least(t, 10ms)); }},
    Option{"size", "SIZE", load_group, "How much the memory load holds, in place of --level",
           command::load, [](Options& o, Text t) { return store(o.load.size, parse_bytes(t)); }},
};
// clang-format on

}  // namespace

std::span<const Option> load_flags() { return load_table; }

}  // namespace gputare
