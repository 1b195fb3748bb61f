#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "judge/verdict/rule.hpp"
#include "judge/verdict/window.hpp"
#include "record/model/health.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::rules {
namespace {

constexpr std::size_t most_xids = 16;

/// Whether some reading failed because the GPU was lost or was being reset.
bool lacks_the_device(const Sample& sample) {
  return !all_rows<plain_fields.size()>([&](auto row) {
    static constexpr TelemetryField field = telemetry_fields[row()];
    return !field.is(sample, Missing::device_lost) && !field.is(sample, Missing::resetting);
  });
}

class DeviceError final : public GpuRule<DeviceError> {
 public:
  explicit DeviceError(const GpuContext& gpu) : gpu_(gpu) {}

  void on_tick(const Tick& tick) override {
    const auto step = errors_.step(tick.at, tick.period, tick.sample.uncorrected_errors);
    if (step && step->growth > Count{0}) {
      counted_.add(step->span);
      error_count_ += step->growth;
    }
    if (const auto mended = corrections_.step(tick.at, tick.period, tick.sample.corrected_errors);
        mended && mended->growth > Count{0}) {
      corrected_.add(mended->span);
      corrected_count_ += mended->growth;
    }
    const auto& count = tick.sample.uncorrected_errors;
    if (!count && !count.is(Missing::not_read) && !count.is(Missing::not_supported) &&
        !count.is(Missing::asleep))
      count_failed_ = true;
    const bool is_gone = tick.period != Period::before && lacks_the_device(tick.sample);
    const auto lacks = [&](Missing why) {
      return is_gone && std::ranges::any_of(plain_fields, [&](const TelemetryField& row) {
               return row.is(tick.sample, why);
             });
    };
    lost_.follow({tick.since, tick.at}, lacks(Missing::device_lost));
    reset_.follow({tick.since, tick.at}, lacks(Missing::resetting));
  }

  // A fault is fetched just ahead of each process list.
  void on_fault(Moment at, const Fault& fault) override {
    const Span step{min_time(gpu_.list_step.last < at ? gpu_.list_step.last : gpu_.list_step.first, at), at};
    if (fault.uncorrectable_error) announced_.add(step);
    if (!fault.xid || is_application_xid(*fault.xid)) return;
    if (xids_.size() < most_xids || xids_.contains(*fault.xid))
      xids_.try_emplace(*fault.xid).first->second.add(step);
  }

  void conclude(Findings& findings) override {
    const auto add = [&](const std::string& cause, const Occurrences& when, const std::string& message) {
      for (const Occurrence& each : when)
        findings.add(
            {RuleId::device_error, cause, each.span, message,
             fmt::format(
                 "see the kernel log (dmesg | grep {}), and use another GPU until this one is checked",
                 gpu_.info.vendor == Vendor::amd ? "amdgpu" : "NVRM")});
    };
    if (count_failed_ && lost_.empty() && reset_.empty())
      findings.add({RuleId::unsupported, "error-count", std::nullopt,
                    "its count of uncorrectable errors could not be read"});
    add("lost", lost_, "the GPU was lost");
    add("reset", reset_, "the GPU was reset");
    for (const auto& [xid, when] : xids_) {
      const auto meaning = xid_meaning(xid);
      add(fmt::format("xid {}", xid), when,
          fmt::format("the driver reported Xid {}{}", xid,
                      meaning.empty() ? "" : fmt::format(" ({})", meaning)));
    }
    add("uncorrectable", announced_.empty() ? counted_ : announced_,
        error_count_ > Count{1} ? fmt::format("{:.0f} uncorrectable errors", error_count_.value)
                                : "an uncorrectable error");
    const auto corrected = corrected_.whole();
    if (!corrected) return;
    const auto corrections = counted(corrected_count_.value, "corrected memory error");
    if (is_failing(corrected->length())) {
      add("corrected", corrected_,
          fmt::format("{} in {}: its memory is failing", corrections, to_text(corrected->length())));
    } else {
      findings.add({.rule = RuleId::device_error,
                    .cause = "corrected",
                    .when = corrected,
                    .message = corrections,
                    .only_a_note = true});
    }
  }

 private:
  /// Healthy memory has a bit corrected now and then. A stream of corrections takes time from the work.
  [[nodiscard]] bool is_failing(Seconds span) const {
    const Thresholds& thresholds = gpu_.thresholds();
    return corrected_count_ >= thresholds.corrected_errors &&
           thresholds.corrected_error_interval * corrected_count_.value >= span;
  }

  const GpuContext& gpu_;
  Counter<Count> errors_;
  Count error_count_{0};
  Counter<Count> corrections_;
  Count corrected_count_{0};
  Occurrences corrected_;
  bool count_failed_ = false;
  Occurrences counted_;
  Occurrences announced_;
  Occurrences lost_;
  Occurrences reset_;
  std::map<int, Occurrences> xids_;
};

}  // namespace

std::unique_ptr<Rule> device_error(const GpuContext& gpu) { return std::make_unique<DeviceError>(gpu); }

}  // namespace gputare::rules
