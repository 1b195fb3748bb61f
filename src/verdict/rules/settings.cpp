#include <fmt/format.h>

#include <map>

#include "base/quantity_text.hpp"
#include "verdict/rules/rules.hpp"

namespace gputare::rules {
namespace {

constexpr std::size_t most_settings = 64;

class Settings final : public Check {
 public:
  explicit Settings(const GpuCase& gpu) : gpu_(gpu) {}

  void on_settings(Moment at, Place place, std::span<const Setting> settings) override {
    for (const Setting& setting : settings) {
      if (histories_.size() >= most_settings && !histories_.contains(setting.name)) continue;
      History& history = histories_.try_emplace(setting.name, History{setting}).first->second;
      if (place == Place::before) history.opening = setting;
      const bool differs = setting.value != history.opening.value;
      if (differs && !history.when) history.changed_to = setting.value;
      if (differs || history.differs) extend(history.when, at);
      history.differs = differs;
    }
  }

  void conclude(Findings& findings) override {
    for (auto& [name, history] : histories_) {
      const Setting& opening = history.opening;
      if (history.differs) extend(history.when, gpu_.run.window.whole().last);
      if (history.when) {
        findings.add({Rule::setting_changed, name, history.when,
                      fmt::format("{} changed from {} to {}", name, opening.value, history.changed_to),
                      "find what else manages this GPU's settings, and run again"});
      } else if (const auto ours = value_we_set(name); ours && *ours != opening.value) {
        findings.add(
            {Rule::setting_changed, name, std::nullopt,
             fmt::format("{} was set to {}, but was {} when the run began", name, *ours, opening.value),
             "find what else manages this GPU's settings, and lock again"});
      }
      if (opening.default_value && opening.value != *opening.default_value && !moved_by_our_lock(name)) {
        findings.add(
            {Rule::unusual_setting, name, std::nullopt,
             fmt::format("{} is {}; the default is {}", name, opening.value, *opening.default_value)});
      }
    }
  }

 private:
  struct History {
    Setting opening;
    std::string changed_to;
    bool differs = false;
    std::optional<Span> when;
  };

  [[nodiscard]] std::optional<std::string> value_we_set(const std::string& name) const {
    const auto limit = gpu_.settings().power_limit;
    return limit && name == "power-limit" ? std::optional{to_text(*limit)} : std::nullopt;
  }

  [[nodiscard]] bool moved_by_our_lock(const std::string& name) const {
    return gpu_.own_lock && std::ranges::count(gpu_.own_lock->changed_settings, name) > 0;
  }

  const GpuCase& gpu_;
  std::map<std::string, History> histories_;
};

}  // namespace

std::unique_ptr<Check> settings(const GpuCase& gpu) { return std::make_unique<Settings>(gpu); }

}  // namespace gputare::rules
