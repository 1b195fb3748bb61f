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
    {"h100-lost", "GPU 2 has fallen off the bus", R"(
gpus = '8xh100'
event = [{kind = 'lost', gpu = 2}])"},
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
