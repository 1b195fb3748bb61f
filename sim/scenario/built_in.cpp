#include "sim/scenario/built_in.hpp"

#include <array>

namespace gputare::sim {
namespace {

constexpr auto table = std::to_array<BuiltIn>({
    {"8xh100", "idle and healthy", "gpus = '8xh100'"},
    {"8xmi300x", "idle and healthy", "gpus = '8xmi300x'"},
    {"h100-draining", "a killed server holds 70 GiB of each GPU for 3 s", R"(
gpus = '8xh100'
event = [{kind = 'tenant', name = 'sglang', memory = '70GiB', dead = true, for = '3s'}])"},
    {"mi300x-draining", "no process, but 160 GiB on each GPU take 4 s to come back", R"(
gpus = '8xmi300x'
event = [{kind = 'leftover', memory = '160GiB', rate = '40GiB'}])"},
    {"h100-occupied", "an idle server left on GPUs 0 to 3", R"(
gpus = '8xh100'
event = [{kind = 'tenant', gpu = '0-3', name = 'vllm', memory = '72GiB', busy = '0%'}])"},
    {"mi300x-stuck", "45 GiB on each GPU that nobody owns and that never drain", R"(
gpus = '8xmi300x'
event = [{kind = 'leftover', memory = '45GiB'}])"},
    {"h100-intruder", "another process joins the GPUs of work for a second", R"(
gpus = '8xh100'
event = [{kind = 'tenant', gpu = 'work', after_work = '0.5s', for = '1s', memory = '12GiB'}])"},
    {"mi300x-intruder", "another process joins the GPUs of work for a second", R"(
gpus = '8xmi300x'
event = [{kind = 'tenant', gpu = 'work', after_work = '0.5s', for = '1s', memory = '12GiB'}])"},
    {"h100-overheating", "the GPUs of work slow down from heat for a second", R"(
gpus = '8xh100'
event = [{kind = 'thermal', gpu = 'work', after_work = '0.5s', for = '1s'}])"},
    {"mi300x-overheating", "the GPUs of work slow down from heat for a second", R"(
gpus = '8xmi300x'
event = [{kind = 'thermal', gpu = 'work', after_work = '0.5s', for = '1s'}])"},
    {"h100-bmc-limit", "a BMC holds each GPU to 500 W, although its own limit is 700 W", R"(
gpus = '8xh100'
event = [{kind = 'enforced-limit', watts = 500}])"},
    {"h100-failing-memory", "GPU 0 corrects thousands of ECC errors a second under load", R"(
gpus = '8xh100'
event = [{kind = 'failing-memory', gpu = 0, rate = 17657}])"},
    {"gb200-kept-pages", "the host has kept 6 GiB of each GPU's memory after a job", R"(
gpus = '4xgb200'
event = [{kind = 'leftover', memory = '6GiB'}])"},
    {"h100-lost", "GPU 2 has fallen off the bus", R"(
gpus = '8xh100'
event = [{kind = 'lost', gpu = 2}])"},
    {"h100-counter-zero", "GPU 3's tensor counter, 1004, is stuck at zero", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 3, sensor = '1004', way = 'zero'}])"},
    {"h100-counter-halved", "GPU 1's DRAM counter, 1005, shows half", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 1, sensor = '1005', way = 'factor', factor = 0.5}])"},
    {"h100-counter-crossed", "GPU 2's SM counter, 1002, is GPU 5's", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 2, sensor = '1002', way = 'other', of = 5}])"},
    {"h100-counter-late", "GPU 6's engine counter, 1001, is 4 s late", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 6, sensor = '1001', way = 'late', delay = '4s'}])"},
    {"h100-counter-nan", "GPU 7's FP32 counter, 1007, is NaN", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 7, sensor = '1007', way = 'nan'}])"},
    {"h100-clock-wrong", "GPU 4 reports a third more than its clock", R"(
gpus = '8xh100'
event = [{kind = 'lie', gpu = 4, sensor = 'clock', way = 'factor', factor = 1.33}])"},
    {"mi300x-busy-zero", "GPU 0 always reads idle", R"(
gpus = '8xmi300x'
event = [{kind = 'lie', gpu = 0, sensor = 'busy', way = 'zero'}])"},
    {"mi300x-memory-crossed", "GPU 1 reports GPU 6's used memory", R"(
gpus = '8xmi300x'
event = [{kind = 'lie', gpu = 1, sensor = 'memory', way = 'other', of = 6}])"},
    {"mi300x-energy-halved", "GPU 5's energy counter runs at half speed", R"(
gpus = '8xmi300x'
event = [{kind = 'lie', gpu = 5, sensor = 'energy', way = 'factor', factor = 0.5}])"},
    {"a100-dcgm", "idle and healthy, with DCGM for the profiling counters",
     "gpus = '8xa100'\ndcgm = 'running'"},
    {"a100-profiled", "another profiler holds the counters", R"(
gpus = '8xa100'
dcgm = 'installed'
event = [{kind = 'profiler', gpu = 0}])"},
    {"desktop", "a GeForce that drives a display, with no right to change settings", R"(
gpus = 'rtx4080'
privileged = false
event = [
  {kind = 'display'},
  {kind = 'tenant', name = 'Xorg', type = 'graphics', memory = '310MiB', busy = '2%'},
  {kind = 'tenant', name = 'gnome-shell', type = 'graphics', memory = '120MiB', busy = '4%'},
  {kind = 'tenant', name = 'firefox', type = 'both', memory = '160MiB', busy = '0%'},
])"},
});

}  // namespace

std::span<const BuiltIn> built_in_scenarios() { return table; }

}  // namespace gputare::sim
