#include "node/driver/nvidia/dcgm.hpp"

#include <map>

#include "node/driver/nvidia/dcgm_engine.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::nvidia {
namespace {

/// DCGM says "no value" by a huge one.
template <class Number>
Reading<double> unless_blank(int field, Number value, Number blank, Number unsupported, Number forbidden) {
  if (value == unsupported) return Missing::not_supported;
  if (value == forbidden) return Missing::no_permission;
  if (value >= blank) return Missing::stale;
  return counter_value(static_cast<double>(value), !is_link_field(field));
}

Reading<double> dcgm_value(const dcgm::FieldValue& found) {
  if (found.status != dcgm::success) return dcgm_refusal("", found.status).why;
  if (found.fieldType == dcgm::double_type)
    return unless_blank(found.fieldId, found.value.dbl, dcgm::blank_double, dcgm::unsupported_double,
                        dcgm::forbidden_double);
  if (found.fieldType != dcgm::integer_type) return Missing::garbled;
  return unless_blank<long long>(found.fieldId, found.value.i64, dcgm::blank_integer,
                                 dcgm::unsupported_integer, dcgm::forbidden_integer);
}

class Dcgm final : public Profiler {
 public:
  Dcgm(DcgmEngine::Target target, std::vector<int> fields) : target_(target), fields_(std::move(fields)) {}
  Dcgm(const Dcgm&) = delete;
  Dcgm& operator=(const Dcgm&) = delete;
  ~Dcgm() override { DcgmEngine::instance().close(target_, watched_); }

  /// Fails if it can watch none of its fields.
  DcgmEngine::Answer<void> start(Seconds interval) {
    DcgmEngine::Answer<void> first_refusal;
    for (const int field : fields_) {
      const auto watching = DcgmEngine::instance().watch(target_, field, interval);
      if (watching) {
        watched_.push_back(field);
        continue;
      }
      refused_[field] = watching.error().why;
      if (first_refusal) first_refusal = watching;
    }
    return watched_.empty() ? first_refusal : DcgmEngine::Answer<void>{};
  }

  [[nodiscard]] std::string_view source() const override { return "dcgm"; }

  std::vector<Reading<double>> read() override {
    const auto found = DcgmEngine::instance().latest(target_, watched_);
    std::vector<Reading<double>> values;
    std::size_t next = 0;
    for (const int field : fields_) {
      if (refused_.contains(field)) {
        values.emplace_back(refused_[field]);
      } else {
        values.push_back(found ? if_new(found->at(next++)) : found.error().why);
      }
    }
    return values;
  }

 private:
  /// The engine keeps its own pace, and hands out its last value again and again.
  Reading<double> if_new(const dcgm::FieldValue& found) {
    const auto value = dcgm_value(found);
    if (value && std::exchange(stamps_[found.fieldId], found.ts) == found.ts) return Missing::not_read;
    return value;
  }

  DcgmEngine::Target target_;
  std::vector<int> fields_;
  std::vector<int> watched_;
  std::map<int, Missing> refused_;
  std::map<int, long> stamps_;
};

}  // namespace

OpenedProfiler open_dcgm(const std::string& uuid, const std::vector<int>& fields, Seconds interval) {
  const auto target = DcgmEngine::instance().open(uuid);
  if (!target) return tl::make_unexpected(target.error());
  auto dcgm = std::make_unique<Dcgm>(*target, fields);
  if (const auto started = dcgm->start(interval); !started) return tl::make_unexpected(started.error());
  return dcgm;
}

}  // namespace gputare::nvidia
