#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "judge/metrics/meaning.hpp"
#include "judge/metrics/output_scan.hpp"
#include "judge/metrics/result_files.hpp"

namespace gputare {
namespace {

/// "NAME=VALUE UNIT", with "+" where higher is better, or "NAME: ERROR", each on a line.
std::string text_of(const std::vector<Metric>& metrics) {
  std::string text;
  for (const Metric& each : metrics)
    text += each.value ? fmt::format("{}={}{}{}\n", each.name, *each.value, each.unit,
                                     each.better == Better::higher ? "+" : "")
                       : fmt::format("{}: {}\n", each.name, each.error->what);
  return text;
}

std::string read_as(const std::string& bytes, const std::string& pointer = "") {
  const Path file = testing::TempDir() + fmt::format("figures-{}", ::getpid());
  EXPECT_TRUE(replace_file(file, bytes));
  const std::vector specs{
      parse_metric(fmt::format("m=json:{}{}{}", file.native(), pointer.empty() ? "" : ":", pointer)).value()};
  std::string text = text_of(ResultReader::after_run(0s).metrics(specs, {}));
  std::filesystem::remove(file);
  for (auto at = text.find(file.native()); at != std::string::npos; at = text.find(file.native()))
    text.replace(at, file.native().size(), "F");
  return text;
}

std::string scanned(const std::string& regex, std::string_view output, std::size_t chunk = 4096) {
  OutputScan scan{std::vector{parse_metric("m=regex:" + regex).value()}};
  for (std::size_t at = 0; at < output.size(); at += chunk) scan.add(0, output.substr(at, chunk));
  scan.end(0);
  return text_of(scan.metrics());
}

TEST(Metric, IsAFiniteNumberOrNothing) {
  for (const auto& [text, value] :
       {std::pair{" 12 ", 12.0}, {"+1.5e3", 1500}, {"-1,234,567.5", -1234567.5}, {".5", 0.5}, {"0", 0}})
    EXPECT_EQ(parse_real(text).value_or(99), value) << text;
  for (const auto* const text :
       {"", "1,5", "0,125", "1234,567", "1.234,5", "12ms", "nan", "-inf", "1e999", "0x10", "1.2.3"})
    EXPECT_FALSE(parse_real(text)) << text;
}

TEST(TelemetryField, MayHaveEqualsSignsAndColonsInEachPiece) {
  const auto regex = parse_metric("N=8=Regex:t=json:(.)").value();
  EXPECT_EQ(std::pair(regex.name, *regex.pattern), std::pair(std::string{"N=8"}, std::string{"t=json:(.)"}));
  const auto file = parse_metric("g=json:/runs/12:00.json:/request_goodput:").value();
  EXPECT_EQ(file.file, "/runs/12:00.json");
  EXPECT_EQ(file.pointer, "/request_goodput:");
  for (const auto* const text : {"=regex:a", "a=regex:", "a=json:", "json:f:/a", "a=json:f:/~2", "a=xml:f"})
    EXPECT_FALSE(parse_metric(text)) << text;
}

TEST(OutputScan, GivesTheLastMatchHoweverTheOutputIsCut) {
  const struct {
    const char* regex;
    const char* output;
    const char* want;
  } cases[] = {
      {R"((\d+) ms)", "1 ms, 22 ms\nnone\n", "m=22ms\n"},
      {R"(^(\d+)%$)", "10%\r55%\r\n", "m=55\n"},
      {R"(t: (\S+))", "\x1b]0;t: 1\a\x1b(Bt: \x1b[38;5;1m2.5\x1b[m", "m=2.5\n"},
      {R"(\d+(?= [µn]s))", "\xff 31 µs", "m=31µs\n"},
      {R"(a(\d)|b(\d))", "a1 b2", "m=2\n"},
      {R"(t (\S+))", "t 1\nt inf\n", "m: in its last match, 'inf' is not a finite number\n"},
  };
  for (const auto& [regex, output, want] : cases)
    for (const std::size_t chunk : {1U, 3U, 4096U}) EXPECT_EQ(scanned(regex, output, chunk), want) << regex;
}

TEST(OutputScan, NeverTakesAPartOfANumber) {
  const std::pair<const char*, const char*> parts[] = {
      {"([0-9.]+) ms", "1,234.5 ms"},
      {"([0-9.]+) ms", "1.5e-3 ms"},
      {"([0-9.]+) ms", "2E+3 ms"},
      {"([0-9.]+) ms", "12,5 ms"},
      {"([0-9.]+) ms", "1.234,5 ms"},
      {"([0-9.]+) ms", "1'234.5 ms"},
      {"([0-9.]+) ms", "1\u202f234,5 ms"},
      {"([0-9.]+) ms", "12,34,567 ms"},
      {"([0-9.]+) ms", "t=-5 ms"},
      {"([0-9.]+) s", "in 1:23.5 s"},
      {R"((\d+) ms)", "12.5 ms"},
      {R"((\d+) ms)", "t .5 ms"},
      {R"(t.*(\d+) ms)", "t 125 ms"},
      {R"(t (\d+))", "t 12.5"},
      {"t ([0-9.]+)", "t 1.5e3"},
      {"t ([0-9.]+),", "t 1,234.5, u 7"},
      {R"(t .*?([\d.]+) ms)", "t 1,234.5 ms"},
      {R"((\d+)$)", "0x10"},
  };
  for (const auto& [regex, output] : parts)
    EXPECT_NE(scanned(regex, output).find("is only a part of the number"), std::string::npos) << output;
}

TEST(OutputScan, TakesANumberBesideOthersWithItsUnitAndMeaning) {
  const struct {
    const char* regex;
    const char* output;
    const char* want;
  } cases[] = {
      {R"(([\d.]+)$)", "gemm,8,64,12.5", "m=12.5\n"},
      {R"(^8,([\d.]+))", "8,125.5", "m=125.5\n"},
      {R"(^(\d+),\d+)", "12,5", "m=12\n"},
      {R"(t (\d+))", "t 12, u 5.", "m=12\n"},
      {R"((\d+) ms)", "gemm-8 64 125 ms", "m=125ms\n"},
      {R"((\d+)$)", "done...5", "m=5\n"},
      {R"(GPU0:(\S+))", "GPU0:12.5", "m=12.5\n"},
      {R"(([\d.]+)it)", "[00:03<00:00, 2.5it/s]", "m=2.5it/s+\n"},
      {R"((\S+) tokens)", "( 22 ms per token, 45.2 tokens per second)", "m=45.2tokens per second+\n"},
      {R"(: (\S+))", "Output throughput (tok/s): 9", "m=9+\n"},
      {R"(step (\S+))", "step 12 tok/s 900", "m=12\n"},
      {R"(batch (\S+))", "900 tok/s batch 8", "m=8\n"},
      {R"(retries (\S+))", "took 5 ms retries 0", "m=0\n"},
      {R"(stddev (\S+))", "stddev 0.0 ms", "m=0ms\n"},
      {R"(: (\S+))", "Mean ITL (ms): 0.00", "m: a time of 0 is no measurement\n"},
  };
  for (const auto& [regex, output, want] : cases) EXPECT_EQ(scanned(regex, output), want) << output;
}

TEST(Meaning, FollowsTheWordsThatPlainlyTellIt) {
  for (const auto* const rate : {"throughput",
                                 "tok/s",
                                 "tokens_per_second",
                                 "tok_s",
                                 "tokensPerSec",
                                 "TFLOP/s",
                                 "tflops",
                                 "GiB/s",
                                 "Gbps",
                                 "qps",
                                 "busbw",
                                 "rate",
                                 "hit rate",
                                 "real_time_throughput",
                                 "throughput_at_p99_latency",
                                 "per_gpu_throughput",
                                 "tokens_per_s_per_gpu",
                                 "tokens/J",
                                 "gemm/throughput",
                                 "latency speedup"})
    EXPECT_EQ(meaning_in(rate), Meaning::rate) << rate;
  for (const auto* const time :
       {"ms", "s/it", "ms_per_token", "p99_latency", "latency p99", "throughput_test_ms",
        "latency_at_100_qps", "time/s", "decode/ms", "time_to_first_token", "step_s"})
    EXPECT_EQ(meaning_in(time), Meaning::time) << time;
  for (const auto* const cost :
       {"error_rate", "failed_requests_per_second", "throughput_stddev", "latency_violations", "rate_limit"})
    EXPECT_EQ(meaning_in(cost), Meaning::cost) << cost;
  for (const auto* const other : {"", "t", "iterate", "generated", "steps", "joules_per_token", "memory"})
    EXPECT_EQ(meaning_in(other), Meaning::unknown) << other;
}

TEST(OutputScan, NeverCutsANumberInALongLine) {
  for (const std::size_t seam : {61'184U, 61'440U, 65'536U})
    for (std::size_t before = seam - 9; before <= seam; before += 3)
      EXPECT_EQ(scanned(R"((\d+) ms)", std::string(before, '.') + "123456 ms" + std::string(70'000, '.')),
                "m=123456ms\n")
          << before;
  EXPECT_NE(scanned(R"(^(\d))", "." + std::string(70'000, '1')).find("no line"), std::string::npos);
}

TEST(OutputScan, GivesUpOnARegexThatRunsAway) {
  EXPECT_NE(scanned(R"(^(a+)+(\d)$)", std::string(60, 'a') + "1!\na1\n").find("takes too long"),
            std::string::npos);
}

TEST(ResultFile, IsReadAsPeopleAndProgramsSaveIt) {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : std::string{"{\"\xB5\": 1, \"a/b\": [0, 2.5]}"}) utf16 += {letter, '\0'};
  for (const std::string& bytes : std::vector<std::string>{
           "\xEF\xBB\xBF{\r\n\"a/b\": [NaN, 2.5]\r\n}\r\n", R"({"x": "\"NaN {", "a/b": [-Infinity, " 2.5"]})",
           "{\"a/b\": [0, 1]}\n\n{\"a/b\": [0, 2.5]}", "{\"\xE9\": 1, \"a/b\": [0, 2.5]}", utf16})
    EXPECT_EQ(read_as(bytes, "/a~1b/1"), "m=2.5\n") << bytes;
}

TEST(ResultFile, NeverMakesUpAMetric) {
  const std::pair<std::string, const char*> cases[] = {
      {" \n", "it is empty"},
      {R"({"a": NaN})", "'NaN' is not a finite number"},
      {R"({"a": null})", "it is null, not a number"},
      {R"({"a": true})", "it is true, not a number"},
      {R"({"a": [1]})", "it is a list of 1"},
      {"{\"a\": 1}\n{\"b\": 2}", "no such value"},
      {"{\"a\": 1}\n{\"a\": 2", "not JSON: parse error at line 2"},
      {std::string(100'000, '['), "nested more than 64"},
  };
  for (const auto& [bytes, said] : cases)
    EXPECT_NE(read_as(bytes, "/a").find(said), std::string::npos) << read_as(bytes, "/a");
}

constexpr std::string_view google_benchmark = R"({"context": {}, "benchmarks": [
  {"name": "z/8", "run_name": "z/8", "run_type": "iteration", "real_time": 9, "time_unit": "us"},
  {"name": "z/8", "run_name": "z/8", "run_type": "iteration", "real_time": 1, "time_unit": "us"},
  {"name": "z/8", "run_name": "z/8", "run_type": "iteration", "real_time": 2, "time_unit": "us"},
  {"name": "z/8_cv", "run_name": "z/8", "aggregate_name": "cv", "real_time": NaN, "time_unit": "us"},
  {"name": "bad", "run_name": "bad", "error_occurred": true, "error_message": "no memory", "real_time": 0, "time_unit": "ns"},
  {"name": "a_mean", "run_name": "a", "aggregate_name": "mean", "real_time": 5, "time_unit": "ms"},
  {"name": "a_median", "run_name": "a", "aggregate_name": "median", "real_time": 4, "time_unit": "ms"},
  {"name": "z_BigO", "run_name": "z", "aggregate_name": "BigO", "real_coefficient": 3}]})";

constexpr std::string_view nvbench = R"({"meta": {}, "benchmarks": [{"name": "copy", "states": [
  {"name": "Device=0 N=2^20", "is_skipped": false, "summaries": [
    {"tag": "nv/cold/time/cpu/mean", "data": [{"name": "value", "value": "7"}]},
    {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "type": "float64", "value": "0.00125"}]}]},
  {"name": "Device=0 N=2^30", "is_skipped": true, "summaries": null},
  {"name": "Device=1", "summaries": null}]}]})";

constexpr std::string_view vllm =
    R"({"completed": 8, "total_input_tokens": 9, "request_rate": "inf", "std_itl_ms": 1,
  "request_throughput": 2, "request_goodput:": null, "output_throughput": 250.5, "p99.9_itl_ms": 12})";

TEST(ResultFile, OfAKnownFormatGivesEachCaseWithItsUnitAndDirection) {
  EXPECT_EQ(read_as(std::string{google_benchmark}),
            "m/z/8=2us\nm/bad: F: the case failed: no memory\nm/a=4ms\n");
  EXPECT_EQ(read_as(std::string{google_benchmark}, "/benchmarks/4/real_time"),
            "m: F: the case failed: no memory\n");
  EXPECT_EQ(
      read_as(R"({"completed": 0, "total_input_tokens": 0, "request_throughput": 0, "mean_ttft_ms": 0})",
              "/mean_ttft_ms"),
      "m: F: no request was completed\n");
  EXPECT_EQ(read_as(std::string{nvbench}),
            "m/copy/Device=0 N=2^20=0.00125s\nm/copy/Device=1: F: it has no mean time\n");
  EXPECT_EQ(read_as(std::string{vllm}),
            "m/output_throughput=250.5tok/s+\nm/request_throughput=2req/s+\nm/p99.9_itl_ms=12ms\n");
  EXPECT_EQ(read_as(std::string{vllm}, "/output_throughput"), "m=250.5tok/s+\n");
  EXPECT_EQ(read_as(R"({"completed": 0, "total_input_tokens": 0, "request_throughput": 0})"),
            "m/request_throughput: F: no request was completed\n");
  EXPECT_TRUE(read_as(R"({"benchmarks": []})").starts_with("m: F: it holds no finished case"));
}

TEST(ResultFile, GivesAValueOrAReasonWhateverItsDamage) {
  std::mt19937 random{6};
  constexpr std::string_view noise = "{}[]\",:0\\N\xff";
  for (const std::string_view sound : {google_benchmark, nvbench, vllm}) {
    for (int trial = 0; trial < 100; ++trial) {
      std::string bytes{sound};
      bytes[random() % bytes.size()] = noise[random() % noise.size()];
      EXPECT_TRUE(read_as(bytes).starts_with('m')) << bytes;
    }
  }
}

}  // namespace
}  // namespace gputare
