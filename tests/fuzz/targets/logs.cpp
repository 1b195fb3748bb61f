// A log's way through `gputare report`: its text, its header and rows, the judge, and the record that it
// becomes.

#include <fmt/format.h>

#include <algorithm>

#include "fuzz/target.hpp"
#include "judge/verdict/judge.hpp"
#include "output/run/summary.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/reader.hpp"
#include "record/logs/stored_run.hpp"

namespace gputare::fuzz {
namespace {

/// The input is a log and, after a form feed, its --columns.
void check_log(std::string_view input) {
  const Path file = scratch_file("gpu.log", take_part(input));
  logs::LogOptions options;
  if (!input.empty()) {
    const auto layout = logs::layout_of_list(input);
    if (!layout) return require_helpful(layout.error());
    options.layout = *layout;
  }
  const auto run = logs::open_stored_run(file, options, false);
  if (!run || !run->is_log) return;

  Judge of_log;
  std::string record;
  long rows = 0;
  const auto read = run->read([&](const Event& event) {
    of_log.observe(event);
    record += encode(event) + '\n';
    rows += std::holds_alternative<Sampled>(event.body) ? 1 : 0;
  });
  if (!read) return require_helpful(read.error());

  const Summary summary = of_log.finish();
  require(summary.verdict && summary.verdict != Verdict::clean, "a log has a verdict, and it is not clean");
  require(std::ranges::count(summary.findings, "damaged", &Finding::cause) == 0,
          "a log's events are in order");
  for (const GpuSummary& gpu : summary.gpus) rows -= gpu.samples;
  require(rows == 0, "every row is a sample");
  require_printable(render_summary(summary, {}));
  const std::string json = summary_json(summary);
  require(json.find("\"garbled\"") == std::string::npos, "every figure is finite");

  Judge of_record;
  const auto again =
      read_record(scratch_file("saved.jsonl", record), [&](const Event& event) { of_record.observe(event); });
  require(again && summary_json(of_record.finish()) == json, "the saved record gives the same result");
}

std::string with_rows(std::string header, std::string_view row) {
  for (int second = 10; second < 16; ++second) header += fmt::format(fmt::runtime(row), second, second % 2);
  return header;
}

Texts log_seeds() {
  const std::string smi = with_rows(
      "timestamp, index, name, utilization.gpu [%], clocks.current.sm [MHz], power.draw [W], power.limit "
      "[W], "
      "clocks_event_reasons.active\n",
      "2026/08/03 20:44:{0}.836, {1}, H100, 100 %, 1980 MHz, 6{0}.50 W, 700.00 W, 0x0000000000000004\n");
  std::string utf16 = "\xff\xfe";
  for (const char letter : smi) utf16 += {letter, '\0'};
  return {smi,
          utf16,
          with_rows("", "17775157{0},1, 107.73, Not Active, [N/A]\r\n") +
              "\ftimestamp,index,power.draw,clocks_throttle_reasons.sw_power_cap,clocks.sm",
          with_rows("#Date Time gpu pwr gtemp sm pclk pviol tviol\n#YYYYMMDD HH:MM:SS Idx W C % MHz % bool\n",
                    " 20260803 23:59:{0} 0 300 - 100 1410 {0} {1}\n"),
          with_rows("#Entity GPUTL POWER TOTEC SMCLK TVIOL SMACT\nID W mJ\n",
                    "GPU {1} 100 98.491 269{0}000 1785 {0}000 N/A\n"),
          with_rows("timestamp,gpu,xcp,gfx,vcn_activity,power_usage,gfx_clk,vram_used,vram_total,pviol\n",
                    "17775157{0},{1},0,100,\"[0, 0]\",700,2100,2.0,192.0,N/A\n")};
}

const Registration logs_target{[] {
  return Target{"logs",
                check_log,
                log_seeds,
                {"[Unknown Error]", "[GPU is lost]", "uuid", "pci.bus_id", "time_ms", "date",
                 "2026-08-03T20:44:12+02:00", "12:00:00", ";", "\t", "\"", "GiB", "1e300", "GPU-I", "pid"},
                300};
}};

}  // namespace
}  // namespace gputare::fuzz
