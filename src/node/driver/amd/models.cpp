#include "node/driver/amd/models.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace gputare::amd {
namespace {

struct Row {
  unsigned id;
  const char* name;
  Family family = Family::other;
  bool is_apu = false;
  bool has_twin = false;
};

// `product_name` is absent or blank on most cards. Radeon models cut from one chip share an id.
constexpr auto rows = std::to_array<Row>({
    {0x66a1, "Instinct MI50/MI60"},
    {0x738c, "Instinct MI100"},
    {.id = 0x7408, .name = "Instinct MI250X", .family = Family::mi2xx, .has_twin = true},
    {.id = 0x740c, .name = "Instinct MI250/MI250X", .family = Family::mi2xx, .has_twin = true},
    {0x740f, "Instinct MI210", Family::mi2xx},
    {.id = 0x74a0, .name = "Instinct MI300A", .family = Family::mi3xx, .is_apu = true},
    {0x74a1, "Instinct MI300X", Family::mi3xx},
    {0x74a2, "Instinct MI308X", Family::mi3xx},
    {0x74a5, "Instinct MI325X", Family::mi3xx},
    {0x74b5, "Instinct MI300X VF", Family::mi3xx},
    {0x75a0, "Instinct MI350X", Family::mi3xx},
    {0x75a3, "Instinct MI355X", Family::mi3xx},
    {0x75b0, "Instinct MI350X VF", Family::mi3xx},
    {0x75b3, "Instinct MI355X VF", Family::mi3xx},
    {0x66af, "Radeon VII"},
    {0x67df, "Radeon RX 470/480/570/580"},
    {0x687f, "Radeon RX Vega 56/64"},
    {0x731f, "Radeon RX 5600/5700"},
    {0x73a3, "Radeon Pro W6800"},
    {0x73a5, "Radeon RX 6950 XT"},
    {0x73af, "Radeon RX 6900 XT"},
    {0x73bf, "Radeon RX 6800/6900"},
    {0x73df, "Radeon RX 6700/6750"},
    {0x73ff, "Radeon RX 6600"},
    {0x7448, "Radeon Pro W7900"},
    {0x744c, "Radeon RX 7900"},
    {0x747e, "Radeon RX 7700/7800"},
    {0x7480, "Radeon RX 7600"},
    {0x7550, "Radeon RX 9070"},
    {.id = 0x150e, .name = "Radeon 880M/890M (Strix Point)", .is_apu = true},
    {.id = 0x1586, .name = "Radeon 8050S/8060S (Strix Halo)", .is_apu = true},
    {.id = 0x15bf, .name = "Radeon 760M/780M (Phoenix)", .is_apu = true},
});

Family family_of(std::uint64_t gfx_target) {
  if (gfx_target == 90010) return Family::mi2xx;                        // gfx90a
  if (gfx_target >= 90400 && gfx_target < 90600) return Family::mi3xx;  // gfx94x, gfx95x
  return Family::other;
}

}  // namespace

Model identify(std::optional<unsigned> device_id, std::uint64_t gfx_target) {
  if (!device_id) return {"AMD GPU (unknown model)", family_of(gfx_target)};
  const auto* const row = std::ranges::find(rows, *device_id, &Row::id);
  if (row == rows.end()) return {fmt::format("AMD GPU 1002:{:04x}", *device_id), family_of(gfx_target)};
  return {fmt::format("AMD {}", row->name), row->family, row->is_apu, row->has_twin};
}

}  // namespace gputare::amd
