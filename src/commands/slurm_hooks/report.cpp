#include "commands/slurm_hooks/report.hpp"

#include <algorithm>

#include "output/locks.hpp"
#include "record/codec/fields/parts.hpp"
#include "record/codec/json_reader.hpp"
#include "record/codec/json_writer.hpp"

namespace gputare::hooks {
namespace {

// Each tool numbers GPUs its own way, so a single GPU is named with its PCI address.
std::string place_of(const Hello& hello, const std::vector<std::string>& gpus) {
  if (gpus.empty()) return "";
  const auto first = std::ranges::find(hello.gpus, gpus.front(), &GpuInfo::uuid);
  return gpus.size() == 1 && first != hello.gpus.end() ? label(*first) : label_uuids(hello, gpus);
}

}  // namespace

std::set<HookCondition> HookReport::conditions() const {
  std::set<HookCondition> found;
  for (const auto& finding : findings)
    if (finding.condition) found.insert(*finding.condition);
  return found;
}

void fields(auto& f, HookFinding& x) {
  f("condition", x.condition);
  f("text", x.text);
  f("gpus", x.gpus);
  f("place", x.place);
}

void fields(auto& f, HookReport& x) {
  f("gpus", x.gpus);
  f("place", x.place);
  f("findings", x.findings);
  f("stage", x.stage);
  f("start_seconds", x.start_time);
}

std::string encode_report(const HookReport& report) { return json::to_line(report); }

std::optional<HookReport> decode_report(std::string_view line) {
  try {
    return json::read_new<HookReport>(json::Json::parse(line, nullptr, false));
  } catch (const json::Malformed&) {
    return std::nullopt;
  }
}

void ReportBuilder::begin(std::string stage) {
  report_.stage = std::move(stage);
  pass_on_(report_);
}

void ReportBuilder::note_start_time(Seconds allowed) {
  report_.start_time = allowed;
  pass_on_(report_);
}

void ReportBuilder::learn(const Hello& hello, const std::vector<std::string>& job_gpus) {
  hello_ = hello;
  report_.gpus = job_gpus;
  report_.place = place_of(hello_, job_gpus);
  pass_on_(report_);
}

void ReportBuilder::add(std::optional<HookCondition> condition, Error text,
                        const std::optional<std::string>& gpu) {
  auto& findings = report_.findings;
  auto alike = std::ranges::find_if(findings, [&](const HookFinding& known) {
    return known.condition == condition && known.text == text && known.gpus.empty() == !gpu;
  });
  if (alike == findings.end()) alike = findings.insert(alike, {condition, std::move(text)});
  if (gpu && std::ranges::count(alike->gpus, *gpu) == 0) alike->gpus.push_back(*gpu);
  alike->place = place_of(hello_, alike->gpus);
  pass_on_(report_);
}

}  // namespace gputare::hooks
