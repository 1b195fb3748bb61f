#include <fmt/format.h>

#include <map>

#include "base/quantity_text.hpp"
#include "judge/verdict/rule.hpp"

namespace gputare::rules {
namespace {

constexpr std::size_t most_settings = 64;

class Settings final : public GpuRule<Settings> {
 public:
  explicit Settings(const GpuContext& gpu) : gpu_(gpu) {}

  void on_settings(Moment at, Period period, std::span<const Setting> settings) override {
    if (period == Period::before || !imposed_) imposed_ = imposed_power_limit(settings);
    for (const Setting& setting : settings) {
      if (histories_.size() >= most_settings && !histories_.contains(setting.name)) continue;
      History& history =
          histories_.try_emplace(setting.name, History{{setting.value, setting.default_value}}).first->second;
      if (period == Period::before) history.opening = {setting.value, setting.default_value};
      const bool differs = setting.value != history.opening.value;
      if (differs && history.when.empty()) history.changed_to = setting.value;
      if (differs && !history.differs) history.differs_since = min_time(gpu_.settings_held_until, at);
      if (differs || history.differs) history.when.add(Span{history.differs_since, at});
      history.differs = differs;
    }
  }

  void on_tick(const Tick& tick) override {
    met_power_limit_ = met_power_limit_ || (tick.period == Period::during && tick.at_power_limit);
  }

  void conclude(Findings& findings) override {
    if (imposed_)
      findings.add({RuleId::unusual_setting, enforced_power_limit_setting, std::nullopt, imposed_->what,
                    imposed_->next_step});
    for (auto& [name, history] : histories_) {
      const Opening& opening = history.opening;
      if (history.differs)
        history.when.add(
            Span{history.differs_since, max_time(history.differs_since, gpu_.run.window.whole().last)});
      if (name == enforced_power_limit_setting) {
        report_enforced_limit(history, findings);
      } else if (!history.when.empty()) {
        for (const Occurrence& each : history.when)
          findings.add({RuleId::setting_changed, name, each.span,
                        fmt::format("{} changed from {} to {}", name, opening.value, history.changed_to),
                        "find what else manages this GPU's settings, and run again"});
      } else if (const auto ours = value_we_set(name); ours && *ours != opening.value) {
        findings.add(
            {RuleId::setting_changed, name, std::nullopt,
             fmt::format("{} was set to {}, but was {} when the run began", name, *ours, opening.value),
             "find what else manages this GPU's settings, and lock again"});
      }
      if (opening.default_value && opening.value != *opening.default_value && !moved_by_our_lock(name)) {
        findings.add(
            {RuleId::unusual_setting, name, std::nullopt,
             fmt::format("{} is {}; the default is {}", name, opening.value, *opening.default_value)});
      }
    }
  }

 private:
  struct Opening {
    std::string value;
    std::optional<std::string> default_value;
  };
  struct History {
    Opening opening;
    std::string changed_to;
    bool differs = false;
    Moment differs_since{0};
    Occurrences when{0s};
  };

  /// A limit that the GPU never reached cost it nothing. A laptop's firmware moves the limit all the time,
  /// and so does a module whose GPU shares a power budget with its CPU.
  void report_enforced_limit(const History& history, Findings& findings) const {
    const auto set = histories_.find(power_limit_setting);
    if (history.when.empty() || (set != histories_.end() && !set->second.when.empty())) return;
    const bool moves_by_itself = set == histories_.end() || gpu_.info.shares_host_memory ||
                                 gpu_.info.name.find("Laptop") != std::string::npos;
    findings.add(
        {.rule = RuleId::setting_changed,
         .cause = enforced_power_limit_setting,
         .when = history.when.whole(),
         .message = fmt::format("its enforced power limit changed from {} to {}", history.opening.value,
                                history.changed_to),
         .next_step = moves_by_itself ? "" : "look at the power capping of the node's BMC, and run again",
         .only_a_note = moves_by_itself || !met_power_limit_});
  }

  [[nodiscard]] std::optional<std::string> value_we_set(const std::string& name) const {
    const auto limit = gpu_.settings().power_limit;
    return limit && name == power_limit_setting ? std::optional{to_text(*limit)} : std::nullopt;
  }

  [[nodiscard]] bool moved_by_our_lock(const std::string& name) const {
    return gpu_.own_lock && std::ranges::count(gpu_.own_lock->changed_settings, name) > 0;
  }

  const GpuContext& gpu_;
  std::map<std::string, History> histories_;
  std::optional<Error> imposed_;
  bool met_power_limit_ = false;
};

constexpr std::size_t most_notices = 256;

class WithoutLock final : public Rule {
 public:
  void on_unlocked(const Unlocked& notice) override {
    if (notices_.size() < most_notices) notices_.push_back(notice);
  }

  void conclude(Findings& findings) override {
    for (const auto& [refused, gpu, cause] : notices_) {
      Findings about = gpu ? findings.about(*gpu) : findings;
      about.add({refused ? RuleId::lock_unverified : RuleId::setting_changed, "unlocked", std::nullopt,
                 cause.what, cause.next_step});
    }
  }

 private:
  std::vector<Unlocked> notices_;
};

}  // namespace

std::unique_ptr<Rule> settings(const GpuContext& gpu) { return std::make_unique<Settings>(gpu); }

std::unique_ptr<Rule> unlocked(const NodeContext& /*node*/) { return std::make_unique<WithoutLock>(); }

}  // namespace gputare::rules
