#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/files.hpp"
#include "judge/metrics/spec.hpp"
#include "record/model/metric.hpp"

namespace gputare {

/// Reads the result files that a run has written, and refuses a file that another run wrote.
class ResultReader {
 public:
  /// Makes a reader for a run that starts now. It notes the present state of these files, so that the clock
  /// of a file server need not be right.
  static ResultReader before_run(std::span<const Path> files);
  /// Makes a reader for a run that lasted from one Unix time to another.
  static ResultReader after_run(Seconds started, Seconds ended = Seconds::max()) {
    return ResultReader{started, ended};
  }

  /// At least one metric for each spec, in order. The metrics of specs with a pattern are taken from
  /// `matched`.
  [[nodiscard]] std::vector<Metric> metrics(std::span<const MetricSpec> specs,
                                            std::span<const Metric> matched) const;
  [[nodiscard]] WindowRead window(const WindowSpec& spec) const;

 private:
  struct Stamp {
    unsigned long inode = 0;
    long size = 0;
    std::chrono::nanoseconds modified{0};

    bool operator==(const Stamp&) const = default;
  };

  /// A file as it was before the run.
  struct Earlier {
    Stamp stamp;
    std::size_t hash = 0;
  };

  struct Fresh {
    std::string bytes;
    Seconds written{0};
    /// How many of the first bytes were there before the run, if the run has appended to them.
    std::size_t inherited = 0;
  };

  ResultReader(Seconds not_before, Seconds not_after) : not_before_(not_before), not_after_(not_after) {}

  static Result<Stamp> stamp_of(const Path& file);
  [[nodiscard]] Result<Fresh> read_fresh(const Path& file) const;
  [[nodiscard]] Result<std::vector<Metric>> read_cases(const Path& file, bool as_json) const;

  Seconds not_before_;
  Seconds not_after_;
  std::map<Path, Earlier> earlier_;
};

/// Whether the metric has no value because its file was written after the run had ended.
bool is_of_a_later_run(const Metric& metric);

/// Applies --higher-is-better and --lower-is-better, and returns the directions that fit no metric. A name
/// stands for one metric or for all the cases of a file. The name of one metric wins, and otherwise the later
/// flag does.
std::vector<Direction> apply_directions(std::span<Metric> metrics, std::span<const Direction> directions);

}  // namespace gputare
