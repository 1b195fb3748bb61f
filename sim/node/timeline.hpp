#pragma once

#include <map>
#include <optional>
#include <vector>

#include "sim/model/event.hpp"

namespace gputare::sim {

/// The events that are still to come. Those of one moment keep the order they were added in.
class Timeline {
 public:
  void add(const Event& event, double now) {
    if (event.after_work && !first_work_) {
      waiting_for_work_.push_back(event);
    } else {
      due_.emplace(event.delay + (event.after_work ? *first_work_ : now), event);
    }
  }

  void work_started(double now) {
    if (first_work_) return;
    first_work_ = now;
    for (const Event& event : waiting_for_work_) add(event, now);
    waiting_for_work_.clear();
  }

  std::optional<double> next_due() const {
    return due_.empty() ? std::nullopt : std::optional(due_.begin()->first);
  }

  std::optional<Event> take_due(double now) {
    if (due_.empty() || due_.begin()->first > now) return std::nullopt;
    return due_.extract(due_.begin()).mapped();
  }

 private:
  std::optional<double> first_work_;
  std::vector<Event> waiting_for_work_;
  std::multimap<double, Event> due_;
};

}  // namespace gputare::sim
