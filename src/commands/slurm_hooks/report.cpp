#include "commands/slurm_hooks/report.hpp"

#include <algorithm>

#include "output/json.hpp"
#include "output/locks.hpp"

namespace gputare::hooks {
namespace {

using output::Json;

// Each tool numbers GPUs its own way, so a single GPU is named with its PCI address.
std::string place_of(const Hello& hello, const std::vector<std::string>& gpus) {
  if (gpus.empty()) return "";
  const auto first = std::ranges::find(hello.gpus, gpus.front(), &GpuInfo::uuid);
  return gpus.size() == 1 && first != hello.gpus.end() ? label(*first) : label_uuids(hello, gpus);
}

Json encode_finding(const HookFinding& finding) {
  return Json::array({finding.condition ? name_of(*finding.condition) : "", finding.text.what,
                      finding.text.next_step, finding.gpus, finding.place});
}

HookFinding decode_finding(const Json& fields) {
  return {from_name<HookCondition>(fields.at(0).get<std::string>()),
          {fields.at(1), fields.at(2)},
          fields.at(3),
          fields.at(4)};
}

}  // namespace

std::set<HookCondition> HookReport::conditions() const {
  std::set<HookCondition> found;
  for (const auto& finding : findings)
    if (finding.condition) found.insert(*finding.condition);
  return found;
}

std::string encode_report(const HookReport& report) {
  return Json::array({report.gpus, report.place, output::array_of(report.findings, encode_finding),
                      report.stage, report.start_time.count()})
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<HookReport> decode_report(std::string_view line) {
  try {
    const auto fields = Json::parse(line);
    HookReport report{.gpus = fields.at(0),
                      .place = fields.at(1),
                      .stage = fields.at(3),
                      .start_time = Seconds{fields.at(4).get<double>()}};
    for (const auto& finding : fields.at(2)) report.findings.push_back(decode_finding(finding));
    return report;
  } catch (const Json::exception&) {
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
