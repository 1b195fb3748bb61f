#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "sim/model/changes.hpp"
#include "sim/scenario/smi_log.hpp"

namespace gputare::sim {

/// Plays the rows of a real log into the node, each at its time after the start of the first `work`.
class Playback {
 public:
  explicit Playback(std::vector<TimedRow> rows) : rows_(std::move(rows)) {}

  void work_started(double now) { start_ = start_.value_or(now); }

  std::optional<double> next_due() const {
    return start_ && next_ < rows_.size() ? std::optional(*start_ + rows_[next_].seconds) : std::nullopt;
  }

  void catch_up(Node& node) {
    for (auto due = next_due(); due && *due <= node.now; due = next_due()) {
      const TimedRow& timed = rows_[next_++];
      show_row(node.gpus[timed.gpu], timed.row);
    }
  }

 private:
  std::vector<TimedRow> rows_;
  std::size_t next_ = 0;
  std::optional<double> start_;
};

}  // namespace gputare::sim
