#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "figures/spec.hpp"
#include "model/figure.hpp"

namespace gputare {

/// Reads what a run has written, and never takes an earlier run's file for that.
class ResultReader {
 public:
  /// For a run that starts now. It notes how these files are, so that the clock of a file server need not be
  /// right.
  static ResultReader before_run(std::span<const Path> files);
  /// For a run that started at this Unix time.
  static ResultReader after_run(Seconds started) { return ResultReader{started}; }

  /// At least one figure for each, in order. Those with a pattern are taken from `matched`.
  [[nodiscard]] std::vector<Figure> figures(std::span<const MetricSpec> metrics,
                                            std::span<const Figure> matched) const;
  [[nodiscard]] WindowRead window(const WindowSpec& spec) const;

 private:
  struct Stamp {
    unsigned long inode = 0;
    long size = 0;
    std::chrono::nanoseconds modified{0};

    bool operator==(const Stamp&) const = default;
  };

  explicit ResultReader(Seconds not_before) : not_before_(not_before) {}

  static Result<Stamp> stamp_of(const Path& file);
  [[nodiscard]] Result<std::string> read_fresh(const Path& file) const;

  Seconds not_before_;
  std::map<Path, Stamp> earlier_;
};

/// --higher-is-better. A name stands for one figure, or for all the cases of a file. Returns those that fit
/// none.
std::vector<std::string> prefer_higher(std::span<Figure> figures, std::span<const std::string> names);

}  // namespace gputare
