#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "commands/validate/results.hpp"
#include "output/style.hpp"

namespace gputare::validate {

/// Prints the live lines of expected against measured values, one line for the GPUs that read alike.
class Progress {
 public:
  enum class Line { reading, result };
  using Write = std::function<void(Line, std::string_view)>;

  Progress(Style style, Write write) : style_(style), write_(std::move(write)) {}

  void announce(std::span<const Trial> trials, const Hello& hello, Seconds length);
  void begin_trial(const Trial& trial, bool has_steps);
  void add(const StepOrdered& step, const GpuInfo& gpu, const Point& point);
  void end_trial(const Trial& trial, std::span<const FieldCheck> checks);
  /// Closes the tag of a trial that was cut short.
  void finish();

 private:
  struct Entry {
    int gpu;
    Point point;
  };

  void flush();
  [[nodiscard]] std::string line_for(std::span<const Entry> alike) const;

  Style style_;
  Write write_;
  Trial trial_;
  bool in_trial_ = false;
  int step_ = 0;
  /// The GPUs' readings of one stretch of one step.
  std::vector<Entry> round_;
};

}  // namespace gputare::validate
