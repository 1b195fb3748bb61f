// A record's way through `gputare report`: the reader, sample windows, the judge, and the summary's
// renderers.

#include <cmath>

#include "base/text.hpp"
#include "fuzz/target.hpp"
#include "judge/verdict/judge.hpp"
#include "judge/verdict/siblings.hpp"
#include "output/run/summary.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/reader.hpp"
#include "record/model/sample_window.hpp"
#include "record/model/telemetry_fields.hpp"

namespace gputare::fuzz {
namespace {

void check_window(const SampleWindow& window, Time last) {
  const auto unpacked = unpack(window, last);
  if (!unpacked) return;
  const std::vector<TimedSample> samples{unpacked->begin(), unpacked->end()};
  const auto again = unpack(pack(window.gpu, samples), last);
  require(std::ssize(samples) == window.count && again && again->size() == samples.size(),
          "a window has as many samples as it says, and can be packed again");
  for (std::size_t at = 0; at < samples.size(); ++at) {
    require((*again)[at].time == samples[at].time, "packing keeps the times");
    for (const TelemetryField& field : telemetry_fields) {
      const auto value = field.get(samples[at].sample);
      require(!value || std::abs(*value) <= 0x1p64, "a window holds no number that a sample may not");
      require(value || value == field.get((*again)[at].sample), "packing keeps what is missing, and why");
    }
  }
}

void check_event(std::string_view line) {
  const auto event = decode_event(line);
  if (!event || !*event) return;
  const auto written = encode(**event);
  // A trailing blank keeps the line from the short cut for samples.
  const auto by_library = decode_event(std::string{line} + ' ');
  require(by_library && *by_library && encode(**by_library) == written,
          "the short cut reads what the library reads");
  const auto again = decode_event(written);
  require(again && *again && encode(**again) == written, "an event reads back as it was written");
  if (const auto* const window = std::get_if<SampleWindow>(&(*event)->body))
    check_window(*window, (*event)->time);
}

void check_summary(const Summary& summary) {
  require(summary.verdict != Verdict::clean || summary.complete, "a record without its end is not clean");
  for (const Finding& finding : summary.findings)
    require(!finding.message.empty() && finding.start <= finding.end, "a finding says what, and when");
  require(!summary.duration || *summary.duration >= 0s, "no run takes less than no time");
  require_printable(render_summary(summary, {}));
  // It is how the JSON writer spells a number that is not finite.
  require(summary_json(summary).find("\"garbled\"") == std::string::npos, "every figure is finite");
}

void check_record(std::string_view text) {
  // One line only, since that takes as long as reading three.
  const auto lines = split(text, '\n');
  check_event(lines[text.size() % lines.size()]);

  Judge judge;
  const auto read =
      read_record(scratch_file("run.jsonl", text), [&](const Event& event) { judge.observe(event); });
  if (!read) {
    require_helpful(read.error());
    return;
  }
  const Summary summary = judge.finish();
  check_summary(summary);
  if (!summary.kinship) return;
  Summary sibling = summary;
  sibling.run_id += "2";
  sibling.kinship->rank = 1;
  for (const Summary& merged : merge_siblings({summary, sibling})) check_summary(merged);
}

Texts record_seeds() {
  Texts seeds{seed_record({"start", "quiet", "end"}), seed_record({"start", "troubled", "end"}),
              seed_record({"start", "windows", "end"}), seed_record({"job", "end"})};
  for (const auto& seed : seeds)
    require(read_record(scratch_file("run.jsonl", seed), [](const Event&) {}).has_value(),
            "a seed is a whole record");
  return seeds;
}

const Registration records{[] {
  return Target{"records",
                check_record,
                record_seeds,
                {"*1000", "=", " . ", "device-lost", "counter-reset", "resetting", "asleep", "no-permission",
                 "amd", "hidden", "exited", "other-namespace", "contaminated", "GPU-b", "n2"},
                300};
}};

}  // namespace
}  // namespace gputare::fuzz
