#include "judge/metrics/formats.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

namespace gputare {
namespace {

/// A line for each case: "NAME = VALUE UNIT", with "+" where higher is better, and "! ERROR" if it has one.
std::string cases_in(std::string_view bytes) {
  const auto cases =
      parse_result_file(bytes).and_then([](const ResultFile& file) { return recognise_metrics(file); });
  if (!cases) return cases.error().what;
  std::string text;
  for (const Metric& each : *cases) {
    text += each.name;
    if (each.value)
      text += fmt::format(" = {}{}{}", *each.value, each.unit, each.better == Better::higher ? "+" : "");
    text += each.error ? " ! " + each.error->what + "\n" : "\n";
  }
  return text;
}

TEST(PytestBenchmark, TakesTheLastAttemptOfATestThatWasRunAgain) {
  EXPECT_EQ(cases_in(R"({"benchmarks": [{"fullname": "a.py::test_throughput[8]", "stats": {"median": 9}},
    {"fullname": "a.py::b", "stats": {"median": 2}}, {"fullname": "a.py::test_throughput[8]", "stats": {"median": 1}}]})"),
            "a.py::test_throughput[8] = 1s\na.py::b = 2s\n");
}

TEST(Hyperfine, IsReadInEachVersionAndAsCsv) {
  EXPECT_EQ(
      cases_in(R"({"results": [{"command": "a 8", "mean": 3, "median": 2, "parameters": {"n": "8", "k": "5"}},
    {"command": "b", "mean": 3}, {"command": "c", "median": 1, "exit_codes": [0, null]}]})"),
      "a 8 k=5 = 2s\nb = 3s\nc = 1s ! hyperfine timed runs that failed\n");
  EXPECT_EQ(cases_in(R"({"results": [{"command": "./a", "name": "new", "measurements": [{"exit_code": 0}],
    "summary": {"time_wall_clock": {"mean": 3, "median": 2}}}]})"),
            "new = 2s\n");
  EXPECT_EQ(cases_in("command,mean,stddev,median\n\"echo \"\"a,b\"\"\",3,0.1,2\n"), "echo \"a,b\" = 2s\n");
}

TEST(LlamaBench, GivesACaseTheSameNameInEachOfItsFormats) {
  constexpr std::string_view row = R"({"model_type": "llama 7B", "n_threads": 8, "n_gpu_layers": 99,
    "flash_attn": true, "n_prompt": 0, "n_gen": 128, "n_depth": 512, "avg_ts": 38.25})";
  for (const std::string& bytes :
       {fmt::format("[\n{}\n]", row), fmt::format("[0] init: found 1 device\n{}\nbuild: 1c14\n", row),
        std::string{"model_type,n_threads,flash_attn,n_prompt,n_gen,n_depth,avg_ts\n"
                    R"("llama 7B","8","1","0","128","512","38.25")"},
        std::string{
            "  Device 0: H100, compute capability 9.0, VMM: yes\n"
            "| model    | ngl | threads | fa |         test |          t/s |\n"
            "| -------- | --: | ------: | -: | -----------: | -----------: |\n"
            "| llama 7B |  99 |       8 |  1 | tg128 @ d512 | 38.25 ± 1.47 |\n\nbuild: 1c14 (6865)\n"}})
    EXPECT_EQ(cases_in(bytes), "llama 7B threads=8 fa=1/tg128 @ d512 = 38.25tok/s+\n") << bytes;
}

TEST(LlamaBench, KeepsANameWhenAnotherSettingJoinsIt) {
  const std::string first =
      R"([{"model_type": "m", "n_ubatch": 512, "n_prompt": 16, "n_gen": 4, "avg_ts": 1}])";
  EXPECT_EQ(cases_in(first), "m/pp16+tg4 = 1tok/s+\n");
  EXPECT_EQ(cases_in(R"([{"model_type": "m", "n_ubatch": 64, "n_prompt": 16, "n_gen": 4, "avg_ts": 2}])"
                     "\n" +
                     first),
            "m n_ubatch=64/pp16+tg4 = 2tok/s+\nm/pp16+tg4 = 1tok/s+\n");
}

TEST(Aiperf, GivesItsRatesAndTimesAndTellsOfFailedRequests) {
  EXPECT_EQ(cases_in(R"({"records": {"request_latency": {"unit": "ms", "avg": 3, "p99": 4, "p50": null},
    "request_throughput": {"unit": "requests/sec", "avg": 2}, "request_count": {"unit": "requests", "avg": 9},
    "benchmark_duration": {"unit": "sec", "avg": 5}}})"),
            "request_latency = 3ms\nrequest_latency/p99 = 4ms\nrequest_throughput = 2requests/sec+\n");
  EXPECT_EQ(cases_in(R"({"error_request_count": {"unit": "requests", "avg": 9}})"),
            "request_throughput ! no request was completed\n");
  EXPECT_EQ(cases_in(R"({"request_latency": {"unit": "ms", "avg": 3}, "was_cancelled": true})"),
            "request_latency = 3ms ! the benchmark was cancelled\n");
}

constexpr std::string_view nccl_header =
    "#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw  "
    " busbw  #wrong\n";
constexpr std::string_view nccl_row_start = "       65536         16384     float     sum      -1";
constexpr std::string_view nccl_row_end =
    "    37.82    1.73    3.03       0    37.25    1.76    3.08       0\n";
constexpr std::string_view nccl_metrics =
    "size=65536 type=float redop=sum/out-of-place/time = 37.82us\n"
    "size=65536 type=float redop=sum/out-of-place/busbw = 3.03GB/s+\n"
    "size=65536 type=float redop=sum/in-place/time = 37.25us\n"
    "size=65536 type=float redop=sum/in-place/busbw = 3.08GB/s+\n";

TEST(NcclTests, ARowSurvivesMessagesLabelsAndTimestamps) {
  constexpr std::string_view message = "10-0-0-7:41:41 [0] NCCL INFO Channel 00/02 : 0 1 #2\n";
  for (
      const std::string& log :
      {fmt::format("{}{}{}", nccl_header, nccl_row_start, nccl_row_end),
       fmt::format("{0}{3}{1}{3}{3}{2}{3}", nccl_header, nccl_row_start, nccl_row_end, message),
       fmt::format("[n1:7] a warning\n[1,0]<stdout>:{}[1,0]<stdout>:{}{}", nccl_header, nccl_row_start,
                   nccl_row_end),
       fmt::format("{}{}{}  2026-07-09 16:03:21\n", nccl_header, nccl_row_start,
                   nccl_row_end.substr(0, nccl_row_end.size() - 1)),
       std::string{
           R"({"nccl_version": 22803, "results": [{"size": 65536, "type": "float", "redop": "sum", "root": "    -1",
          "out_of_place": {"time": 37.82, "bus_bw": 3.03}, "in_place": {"cpu_time": 37.25, "bus_bw": 3.08}}]})"}})
    EXPECT_EQ(cases_in(log), nccl_metrics) << log;
}

TEST(NcclTests, NamesItsProgramAndTellsOfWrongOrMissingResults) {
  EXPECT_EQ(cases_in(fmt::format("# Collective test starting: broadcast_perf\n{}   8  2  half     3{}"
                                 "# Out of bounds values : 2 FAILED\n",
                                 nccl_header, nccl_row_end)),
            "broadcast_perf/size=8 type=half root=3/out-of-place/time = 37.82us ! the collective's results "
            "were wrong\n"
            "broadcast_perf/size=8 type=half root=3/in-place/time = 37.25us ! the collective's results were "
            "wrong\n");
  EXPECT_EQ(
      cases_in(fmt::format("{}  8  2  half  none  -1  5.5  0.00  0.00  0", nccl_header)),
      "size=8 type=half/out-of-place/time = 5.5us\nsize=8 type=half/in-place/time ! its row is cut short\n");
}

TEST(Triton, TellsArgumentsFromLinesAndTakesTheUnitFromTheHeader) {
  const std::pair<const char*, const char*> cases[] = {
      {"M,p,A (TFLOPS),B (TFLOPS)\n8.000000,0.123456,2.000000,\n", "A/M=8 p=0.123456 = 2TFLOPS+\n"},
      {"N,Triton (FP16) (Time (ms))\n8.0,2.5\n", "Triton (FP16)/N=8 = 2.5ms\n"},
      {"N,Triton ()\n8.0,2.5\n", "Triton/N=8 = 2.5\n"},
      {"N,Flash,Triton (FP16)\n8.0,1.5,2.5\n", "Flash/N=8 = 1.5\nTriton (FP16)/N=8 = 2.5\n"},
      {"B,S,causal,drop,ours,ref\n4.000000,8.000000,True,0.100000,1.234567,inf\n",
       "ours/B=4 S=8 causal=True drop=0.1 = 1.234567\n"},
      {"size,Triton,Torch\n4096.000000,8.000000,9.600000\n", "Triton/size=4096 = 8\nTorch/size=4096 = 9.6\n"},
      {"N,a_gbps\n1,2.5\n2,OOM\n", "a_gbps/N=1 = 2.5+\na_gbps/N=2 ! 'OOM' is not a number\n"},
      {"op,Triton\nadd,NaN\nmul,2.5\n", "Triton/op=mul = 2.5\n"},
      {"op,type,Triton\nadd,half,\nmul,half,2.5\n", "Triton/op=mul type=half = 2.5\n"},
      {"N,Triton (ms),note\n8,2.5,new\n", "Triton/N=8 = 2.5ms\n"},
      {"layout,Triton\n\"a;1,2|3\",2.5\n", "Triton/layout=a;1,2|3 = 2.5\n"},
  };
  for (const auto& [csv, metrics] : cases) EXPECT_EQ(cases_in(csv), metrics) << csv;
}

TEST(ResultTable, IsReadAsASpreadsheetSavesIt) {
  for (const auto* const csv :
       {"N,T\n8,1234.5\n",
        "\xEF\xBB\xBFResults, May\r\n\r\n\"N\", \"T\",\r\n,,\r\n8, \"1,234.5\",\r\nBy a script\r\n",
        "sep=;\nN;T\n8,000000;1.234,5\n", "N;T\n8;1\u00a0234,5\n", "N\tT\r8\t1234.5\r", ",N,T\n0,8,1234.5\n"})
    EXPECT_EQ(cases_in(csv), "T/N=8 = 1234.5\n") << csv;
  EXPECT_EQ(cases_in("N,\xB5\n8,1.5\n"), "µ/N=8 = 1.5\n");
  EXPECT_EQ(cases_in("N,T\n8,1.5\n9,1,5\n"), "line 3 has 3 cells, but the header in line 1 has 2");
}

TEST(FlatJson, GivesItsNumbersAndPassesOverItsLabels) {
  EXPECT_EQ(cases_in(R"({"a": 1.5, "b": "2", "gpu": "H100", "ok": true, "loss": NaN})"),
            "a = 1.5\nb = 2\nloss ! 'NaN' is not a finite number\n");
}

TEST(ResultFormat, ThatIsUnknownOrDamagedGivesNoFigure) {
  for (const auto* const bytes : {R"({"version": 1, "runs": [{"ms": 2}]})", R"([{"name": "a", "value": 2}])",
                                  "took 5 ms\n", "name,iterations,real_time,time_unit\na,10,1.25,ns\n"})
    EXPECT_TRUE(cases_in(bytes).starts_with("it holds no finished case of a known format")) << bytes;
  EXPECT_TRUE(cases_in("{\"a\": 1}\n[\n {\"avg_ts\": 1, \"n_prompt\": 2},")
                  .starts_with("it is not JSON: parse error at line 3"));
}

/// "FROM TO BASIS TOKENS", with the times counted from 2026-08-10 18:52:40 UTC.
std::string window_in(std::string_view bytes, Seconds written) {
  constexpr Seconds origin{1'786'387'960};
  auto file = parse_result_file(bytes).value();
  file.written = origin + written;
  const auto window = recognise_window(file);
  if (!window) return window.error().what;
  return fmt::format("{:.2f} {:.2f} {} {}", (*window->from - origin).count(), (*window->to - origin).count(),
                     name_of(window->basis), window->output_tokens.value_or(Metric{}).value.value_or(-1));
}

TEST(ServingWindow, RestsOnTheBestThatTheResultHas) {
  // The first three hold in whichever zone this test runs.
  constexpr std::string_view vllm =
      R"({"date": "20260810-185240", "duration": 30, "total_output_tokens": 7})";
  EXPECT_EQ(window_in(vllm, 250ms), "-29.75 0.25 date 7");
  EXPECT_EQ(window_in(vllm, 2h + 250ms), "7170.25 7200.25 date 7");
  EXPECT_EQ(
      window_in(
          R"({"request_latency": {"avg": 1}, "start_time": "2026-08-10T18:52:10.5", "end_time": "2026-08-10T18:52:40",
    "benchmark_duration": {"unit": "ms", "avg": 26000}, "total_osl": {"avg": 7}})",
          3s),
      "-29.50 -3.50 times 7");
  EXPECT_EQ(window_in(R"({"date": "2026-08-10T18:52:40Z", "duration": 30})", 100s), "-29.50 0.50 date -1");
  EXPECT_EQ(window_in("{\"duration\": 9}\n{\"duration\": 30}", 100s), "70.00 100.00 file-time -1");
  EXPECT_EQ(
      window_in(
          R"({"duration": 9, "benchmark_start_time_unix": 1786387961, "benchmark_end_time_unix": 1786387963})",
          100s),
      "1.00 3.00 times -1");
  EXPECT_TRUE(window_in(R"({"date": "Monday", "duration": 30})", 0s).starts_with("its date is neither"));
  EXPECT_TRUE(window_in(R"({"a": 1})", 0s).starts_with("it is not a result of vLLM"));
}

}  // namespace
}  // namespace gputare
