#include "node/driver/amd/vram.hpp"

namespace gputare::amd {
namespace {

constexpr Bytes most_memory = gibibytes(1 << 20);

}  // namespace

Vram::Vram(const Card& card, const Model& model)
    : card_(card), used_(polled(card.attribute("mem_info_vram_used"))) {
  Attribute total = card.attribute("mem_info_vram_total");
  // The driver makes both files or neither, so a lone one is a fault and must not pass for an idle GPU.
  const bool has_vram = used_.offered || total.offered || (model.family != Family::other && !model.is_apu);
  used_.offered = total.offered = has_vram;
  total_ = card.quantity(total, 1, Bytes{1}, most_memory);
  if (model.is_apu) lent_ = card.attribute("mem_info_gtt_used");
}

Reading<Bytes> Vram::used() const {
  const auto used = card_.quantity(used_, 1, Bytes{0}, total_.value_or(most_memory));
  return used && !total_ ? total_.error() : used;
}

Reading<Bytes> Vram::lent() const { return card_.quantity(lent_, 1, Bytes{0}, most_memory); }

Reading<Bytes> Vram::most_lent() const {
  return card_.quantity(card_.attribute("mem_info_gtt_total"), 1, Bytes{1}, most_memory);
}

Reading<Bytes> Vram::used_with_lent() const {
  const auto own = used();
  const auto borrowed = lent();
  return own && borrowed ? *own + *borrowed : own;
}

}  // namespace gputare::amd
