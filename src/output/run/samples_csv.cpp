#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "output/formats/csv.hpp"
#include "output/run/exports.hpp"
#include "output/run/sample_walk.hpp"

// InferenceX's script takes the first heading with "time" in it, the first with "power", and one named "gpu".
// So those come first.

namespace gputare::output {
namespace {

std::vector<const TelemetryField*> csv_fields(bool with_profiling) {
  const TelemetryField* const power = &telemetry_fields.at(field_row("power_watts"));
  std::vector<const TelemetryField*> columns{power};
  for (const TelemetryField& field :
       std::span{telemetry_fields}.first(with_profiling ? telemetry_fields.size() : plain_fields.size()))
    if (&field != power) columns.push_back(&field);
  return columns;
}

/// Where phases overlap, a sample gets the one that started last.
class PhaseCells {
 public:
  explicit PhaseCells(const Summary& summary) {
    std::multimap<Seconds, std::pair<Stretch, const Phase*>> by_start;
    for (const Phase& phase : summary.phases)
      for (const Stretch& stretch : phase.stretches)
        by_start.emplace(stretch.start, std::pair{stretch, &phase});
    for (const auto& [start, placed] : by_start) {
      const auto& [stretch, phase] = placed;
      std::string afterwards{at(stretch.end)};
      from_.erase(from_.lower_bound(stretch.start), from_.upper_bound(stretch.end));
      from_[stretch.start] = csv_text(phase->name);
      from_[stretch.end] = std::move(afterwards);
    }
  }

  [[nodiscard]] std::string_view at(Seconds time) const {
    const auto later = from_.upper_bound(time);
    return later == from_.begin() ? std::string_view{} : std::prev(later)->second;
  }

 private:
  /// The cell that holds from each time on.
  std::map<Seconds, std::string> from_;
};

class SampleRows {
 public:
  SampleRows(std::span<const JudgedRun> runs, Sink& sink)
      : sink_(sink),
        columns_(csv_fields(
            std::ranges::any_of(runs, [](const JudgedRun& run) { return run.timeline.has_profiling; }))) {
    std::set<std::string> nodes;
    for (const JudgedRun& run : runs) nodes.insert(run.summary.nodes.begin(), run.summary.nodes.end());
    names_nodes_ = nodes.size() > 1;
  }

  void write_headings() {
    std::string line = "timestamp,gpu";
    for (const TelemetryField* field : columns_) line += fmt::format(",{}", field->key);
    sink_.write(line + ",elapsed_seconds,phase,node,uuid,run_id\n");
  }

  Result<> write_rows(const Summary& summary, const Timeline::Source& source, const PhaseCells& phases) {
    std::map<const GpuSummary*, Names> names;
    return walk_samples(summary, source, [&](const WalkedSample& walked) {
      auto [known, is_new] = names.try_emplace(&walked.gpu);
      if (is_new) known->second = names_of(walked.gpu, source);
      line_.clear();
      const auto out = std::back_inserter(line_);
      fmt::format_to(out, "{:.6f},{}", (source.began + walked.at).count(), known->second.id);
      for (const TelemetryField* field : columns_) {
        line_ += ',';
        if (const auto value = field->get(walked.sample)) line_ += csv_number(*value);
      }
      fmt::format_to(out, ",{:.6f},{},{}", walked.at.count(), phases.at(walked.at), known->second.rest);
      sink_.write(line_);
    });
  }

 private:
  struct Names {
    std::string id;
    std::string rest;
  };

  [[nodiscard]] Names names_of(const GpuSummary& gpu, const Timeline::Source& source) const {
    return {csv_text(fmt::format("{}{}", names_nodes_ ? gpu.node + ':' : "", gpu.info.index)),
            csv_row({csv_text(gpu.node), csv_text(gpu.info.uuid), csv_text(source.header.run_id)})};
  }

  Sink& sink_;
  std::vector<const TelemetryField*> columns_;
  bool names_nodes_ = false;
  std::string line_;
};

}  // namespace

Result<> write_samples_csv(std::span<const JudgedRun> runs, Sink& sink) {
  SampleRows rows{runs, sink};
  rows.write_headings();
  for (const JudgedRun& run : runs) {
    const Summary summary = summary_to_walk(run);
    const PhaseCells phases{summary};
    for (const Timeline::Source& source : run.timeline.sources)
      if (auto written = rows.write_rows(summary, source, phases); !written) return written;
  }
  return {};
}

}  // namespace gputare::output
