#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

class DisplayActive final : public Check {
 public:
  explicit DisplayActive(const GpuCase& gpu) : gpu_(gpu) {}

  void on_occupants(Moment at, Place /*place*/, std::span<const Occupant> occupants) override {
    for (const Occupant& occupant : occupants) {
      if (occupant.owner != Owner::desktop) continue;
      if (!when_) first_ = occupant.process;
      several_ = several_ || occupant.process.driver_pid != first_.driver_pid;
      extend(when_, at);
    }
  }

  void conclude(Findings& findings) override {
    if (when_) {
      findings.add({Rule::display_active, "desktop", when_,
                    "a desktop shares it: " + describe(first_) + (several_ ? " and others" : "")});
    } else if (gpu_.info.display_active) {
      findings.add({Rule::display_active, "display", std::nullopt, "it also drives a display"});
    }
  }

 private:
  const GpuCase& gpu_;
  GpuProcess first_;
  bool several_ = false;
  std::optional<Span> when_;
};

}  // namespace

std::unique_ptr<Check> display_active(const GpuCase& gpu) { return std::make_unique<DisplayActive>(gpu); }

}  // namespace gputare::rules
