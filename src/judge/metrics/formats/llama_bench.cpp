// llama.cpp's llama-bench, with -o json, jsonl, csv or md.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "judge/metrics/formats.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare::formats {
namespace {

struct LlamaSetting {
  std::string_view key;
  /// The setting's heading in the Markdown table, which also stands for it in a case's name.
  std::string_view heading;
  /// The defaults of the various versions, with blanks between them.
  std::string_view defaults;
};

// A name holds each setting that is not at its default. Holding those that vary in the file would rename a
// case when another is added.
constexpr auto llama_settings = std::to_array<LlamaSetting>({
    {"n_threads", "threads", ""},
    {"n_gpu_layers", "ngl", "99 -1"},
    {"n_cpu_moe", "n_cpu_moe", "0"},
    {"n_batch", "n_batch", "2048"},
    {"n_ubatch", "n_ubatch", "512"},
    {"type_k", "type_k", "f16"},
    {"type_v", "type_v", "f16"},
    {"flash_attn", "fa", "0 -1"},
    {"split_mode", "sm", "layer"},
    {"main_gpu", "main_gpu", "0"},
    {"devices", "dev", "auto"},
    {"tensor_split", "ts", "0.00"},
    {"tensor_buft_overrides", "ot", "none"},
    {"no_kv_offload", "nkvo", "0"},
    {"no_op_offload", "nopo", "0"},
    {"no_host", "noh", "0"},
    {"use_mmap", "mmap", "1"},
    {"load_mode", "lm", "mmap auto"},
    {"embeddings", "embd", "0"},
    {"cpu_mask", "cpu_mask", "0x0"},
    {"cpu_strict", "cpu_strict", "0"},
    {"poll", "poll", "50"},
    {"fit_target", "fitt", "0"},
    {"fit_min_ctx", "fitc", "0"},
});

std::string model_with_settings(const Document& row) {
  std::string name = text_member(row, row.contains("model_type") ? "model_type" : "model");
  for (const auto& [key, heading, defaults] : llama_settings) {
    const std::string value = setting_text(member(row, member(row, key).is_null() ? heading : key));
    if (!value.empty() && std::ranges::count(split(defaults, ' '), value) == 0)
      name += fmt::format(" {}={}", heading, value);
  }
  return name;
}

/// The test as llama-bench's own table shows it: pp512, tg128 @ d4096 or pp512+tg128.
std::string llama_test(const Document& row) {
  if (!row.contains("n_prompt")) return text_member(row, "test");
  const auto part = [&](std::string_view prefix, std::string_view key) {
    const double tokens = number_of(member(row, key)).value_or(0);
    return tokens > 0 ? fmt::format("{}{}", prefix, tokens) : "";
  };
  const std::string prompt = part("pp", "n_prompt");
  return prompt + part(prompt.empty() ? "tg" : "+tg", "n_gen") + part(" @ d", "n_depth");
}

std::vector<Metric> llama_cases(const ResultFile& file) {
  std::vector<Metric> metrics;
  for (const Document* const row : file.rows()) {
    const bool is_markdown = row->contains("t/s") && row->contains("test");
    if (!is_markdown && !(row->contains("avg_ts") && row->contains("n_prompt"))) continue;
    const std::string with_spread = text_member(*row, "t/s");
    const auto rate = is_markdown ? parse_real(with_spread.substr(0, with_spread.find(' ')))
                                  : number_of(member(*row, "avg_ts"));
    metrics.push_back(
        case_metric(model_with_settings(*row) + '/' + llama_test(*row), rate, "tok/s", Better::higher));
  }
  return metrics;
}

}  // namespace

const Format llama_bench{"llama-bench", llama_cases};

}  // namespace gputare::formats
