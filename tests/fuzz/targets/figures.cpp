// What a benchmark tells us: --metric and --window, the result files and output that they read, and its
// marks.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/text.hpp"
#include "fuzz/target.hpp"
#include "judge/metrics/output_scan.hpp"
#include "judge/metrics/result_files.hpp"
#include "record/codec/codec.hpp"
#include "session/workload/marks.hpp"

namespace gputare::fuzz {
namespace {

void check_read_metrics(const std::vector<Metric>& metrics, std::string_view source) {
  std::set<std::string> names;
  for (const Metric& metric : metrics) {
    require(metric.value ? std::isfinite(*metric.value) : metric.error.has_value(),
            "a figure is a finite number, or the reason there is none");
    require(!metric.value || source.find_first_of("0123456789") != std::string_view::npos,
            "no figure comes from no digits");
    require(names.insert(metric.name).second, "each figure has a name of its own");
  }
  require(!metrics.empty(), "no metric is passed over in silence");
  require(decode_event(encode(Event{.body = MetricsRead{metrics}})).has_value(), "figures can be recorded");
}

std::vector<Metric> metrics_in_output(const MetricSpec& spec, std::string_view output, std::size_t cut) {
  OutputScan scan{{&spec, 1}};
  scan.add(0, output.substr(0, cut));
  scan.add(0, output.substr(cut));
  scan.end(0);
  return scan.metrics();
}

void check_output(const MetricSpec& spec, std::string_view output) {
  const auto metrics = metrics_in_output(spec, output, 0);
  check_read_metrics(metrics, output);
  require(metrics_in_output(spec, output, output.size() / 2).front().value == metrics.front().value,
          "it does not matter where a pipe cuts the output");
}

void check_result_file(MetricSpec spec, std::string_view text) {
  const auto read = [&](std::string_view bytes) {
    spec.file = scratch_file("result.json", bytes);
    return ResultReader::after_run(0s).metrics({&spec, 1}, {});
  };
  const auto metrics = read(text);
  check_read_metrics(metrics, text);
  if (text.starts_with('{') && text.find('\0') == std::string_view::npos)
    require(std::ranges::equal(metrics, read("\xEF\xBB\xBF" + std::string{text} + "\r\n"), {}, &Metric::value,
                               &Metric::value),
            "a byte-order mark and a line's end change no figure");
}

void check_window_file(WindowSpec spec, std::string_view text) {
  spec.file = scratch_file("result.json", text);
  const WindowRead window = ResultReader::after_run(0s).window(spec);
  require(window.error ? !window.from && !window.to : window.from && window.to, "a window has both ends");
  if (window.output_tokens) check_read_metrics({*window.output_tokens}, text);
  require(decode_event(encode(Event{.body = window})).has_value(), "a window can be recorded");
}

using Phases = std::vector<std::optional<std::string>>;

/// What the supervisor reads of `text`, if it looks once when `cut` bytes are written. With `anew` the rest
/// is written as by a shell's >, and what was read before is not given.
Phases phases_in(std::string_view text, std::size_t cut, bool anew = false) {
  MarksFile marks{"fuzz-" + std::to_string(::getpid()), {.pid = ::getpid()}};
  Phases phases;
  const auto write_and_look = [&](std::string_view piece, int mode) {
    const UniqueFd file{::open(marks.path().c_str(), O_WRONLY | O_CLOEXEC | mode)};
    require(write_all(file.get(), piece).has_value(), "the marks file can be written");
    for (const Event& mark : marks.take()) phases.push_back(std::get<Marked>(mark.body).phase);
  };
  write_and_look(text.substr(0, cut), O_APPEND);
  if (anew) phases.clear();
  write_and_look(text.substr(cut), anew ? O_TRUNC : O_APPEND);
  return phases;
}

void check_marks(std::string_view text) {
  const Phases phases = phases_in(text, 0);
  const std::size_t half = text.size() / 2;
  require(phases == phases_in(text, half), "it does not matter when the lead looks at the marks");
  require(phases_in(text, half, true).size() <= split(text.substr(half), '\n').size(),
          "a file that was started anew gives no mark twice");
  for (const auto& phase : phases) {
    require(!phase || (!phase->empty() && *phase == trim(*phase)),
            "a phase has a name, without blanks around it");
    require(decode_event(encode(Event{.body = Marked{phase}})).has_value(), "a mark can be recorded");
  }
  const auto name = text.substr(0, text.find('\n'));
  if (check_phase_name(name) && name.size() < text.size() && !name.starts_with("\xEF\xBB\xBF"))
    require(!phases.empty() && phases.front() == trim(name),
            "a name that gputare mark takes comes out as it went in");
}

/// The flag's value, and then the file or the output. The file that the flag names is never opened. With no
/// flag it is the marks file.
void check_metrics(std::string_view input) {
  const auto flag = take_part(input);
  if (flag.empty()) check_marks(input);
  if (const auto window = parse_window(flag)) check_window_file(*window, input);
  const auto spec = parse_metric(flag);
  if (!spec) return;
  require(spec->pattern.has_value() != spec->file.has_value(), "a metric has a pattern or a file");
  if (spec->pattern) {
    check_output(*spec, input);
  } else {
    check_result_file(*spec, input);
  }
}

Texts metric_seeds() {
  return {
      "\f\xEF\xBB\xBFwarm-up\r\n\n  timed part \n--end\nunfinished",
      "\f--at 1798773198.5 gemm 2\n--at 1e300 --end\n--at -1 a\n--at noon\n",
      "\fa\n" + std::string(1020, 'n') + "\n--end\n",
      "ms=regex:time: ([-+\\d.,e]+)\fwarm-up\r\x1b[1mtime: 1,234.5\x1b[0m ms\n\x1b]0;t\atime: +2e3\n",
      "ms=json:f:/a/0/b~1c\f{\"a\":1}\n{\"a\":[{\"b/c\":\"1.5\"},NaN,-Infinity]}\n",
      "json:f:/start,/end\f{\"start\":1798183091.5,\"end\":1798183093}",
      std::string{"n=json:f:/a\f\xFF\xFE{\0\"\0a\0\"\0:\0"
                  "7\0}\0",
                  28},
      std::string(
          "json:f\f"
          R"({"benchmarks":[{"name":"a/1","run_name":"a","real_time":2.5,"time_unit":"ns"},)"
          R"({"run_name":"a","aggregate_name":"median","real_time":3},{"name":"b","real_time":0,"skipped":false}]})"),
      std::string("n=json:f\f"
                  R"({"benchmarks":[{"name":"k","states":[{"name":"N=1","is_skipped":false,"summaries":)"
                  R"([{"tag":"nv/cold/time/gpu/mean","data":[{"name":"value","value":"0.002"}]}]}]}]})"),
      std::string(
          "json:f\f"
          R"({"completed":9,"total_input_tokens":5,"request_throughput":2,"request_goodput:":null,"p99_ttft_ms":4})"),
      std::string(
          "file:f\f"
          R"({"date":"20260810-185240","duration":4.5,"completed":2,"failed":1,"total_output_tokens":7})"),
      std::string(
          "file:f\f"
          R"({"dataset_name":"random","request_rate":Infinity,"duration":3,"total_input_tokens":5,)"
          R"("total_output_tokens_retokenized":4,"output_throughput":2})"
          "\n"
          R"({"request_rate":2,"total_input_tokens":5,"total_output_tokens_retokenized":4,"output_throughput":1})"),
      std::string(
          "file:f\f"
          R"({"request_latency":{"unit":"ms","avg":3,"p99":4},"total_osl":{"avg":9},"benchmark_duration":)"
          R"({"unit":"sec","avg":2},"start_time":"2025-11-07T13:38:54.7","end_time":"2025-11-07T13:38:59"})"),
      std::string("file:f\f"
                  R"({"benchmarks":[{"fullname":"a.py::t[1]","stats":{"median":0.5}}]})"),
      std::string(
          "file:f\f"
          R"({"results":[{"command":"a 1","median":0.5,"exit_codes":[0,1],"parameters":{"n":"2"}}]})"),
      std::string("file:f\f"
                  R"([{"model_type":"m","n_prompt":512,"n_gen":0,"flash_attn":true,"avg_ts":190.5}])"),
      "file:f\f| model | test | t/s |\n| --- | ---: | ---: |\n| m | tg128 | 38.21 \xC2\xB1 1.47 |\n",
      std::string(
          "file:f\f# Collective test starting: a\n#  size count  type redop root time algbw busbw #wrong\n"
          "  65536     2 float   sum   -1h:1:1 [0] NCCL INFO x\n  3.5  1.0  2.0  0\n# Out of bounds values : "
          "1 FAILED\n"),
      std::string(
          "file:f\f"
          R"({"nccl_version":1,"args":["./a"],"results":[{"size":65536,"root":" 0","in_place":{"time":3,"bus_bw":2}}]})"),
      "n=file:f\fN,mode,Triton (GB/s),Torch (Time (ms))\n1024.000000,\"a,\"\"b\",261.446801,\n",
      "file:f\fM;N;Triton\r\n1,000000;2;0,5\r\n",
      std::string("file:f\f"
                  R"({"decode_ms":1.5,"tokens_per_s":"900","gpu":"H100","loss":NaN})")};
}

const Registration metrics{[] {
  return Target{"figures",
                check_metrics,
                metric_seeds,
                {"error_occurred", "mean", "output_throughput", " #2", "\xE9", "\\ud800", "~0", "\\K",
                 "(?<=", "|", "$", " NCCL ", "busbw", " (", "file:"},
                500};
}};

}  // namespace
}  // namespace gputare::fuzz
