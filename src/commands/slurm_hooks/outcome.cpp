#include "commands/slurm_hooks/outcome.hpp"

#include <algorithm>

#include "output/json.hpp"
#include "output/locks.hpp"

namespace gputare::hooks {
namespace {

using output::Json;

// Each tool numbers GPUs its own way, so a lone one comes with its address.
std::string place_of(const Hello& hello, const std::vector<std::string>& gpus) {
  if (gpus.empty()) return "";
  const auto first = std::ranges::find(hello.gpus, gpus.front(), &GpuInfo::uuid);
  return gpus.size() == 1 && first != hello.gpus.end() ? label(*first) : label_uuids(hello, gpus);
}

Json encode_notice(const Notice& notice) {
  return Json::array({notice.condition ? name_of(*notice.condition) : "", notice.text.what,
                      notice.text.next_step, notice.gpus, notice.place});
}

Notice decode_notice(const Json& fields) {
  return {from_name<HookCondition>(fields.at(0).get<std::string>()),
          {fields.at(1), fields.at(2)},
          fields.at(3),
          fields.at(4)};
}

}  // namespace

std::set<HookCondition> Outcome::conditions() const {
  std::set<HookCondition> found;
  for (const auto& notice : notices)
    if (notice.condition) found.insert(*notice.condition);
  return found;
}

std::string encode_outcome(const Outcome& outcome) {
  return Json::array({outcome.gpus, outcome.place, output::array_of(outcome.notices, encode_notice),
                      outcome.stage, outcome.start_time.count()})
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::optional<Outcome> decode_outcome(std::string_view line) {
  try {
    const auto fields = Json::parse(line);
    Outcome outcome{.gpus = fields.at(0),
                    .place = fields.at(1),
                    .stage = fields.at(3),
                    .start_time = Seconds{fields.at(4).get<double>()}};
    for (const auto& notice : fields.at(2)) outcome.notices.push_back(decode_notice(notice));
    return outcome;
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

void Progress::begin(std::string stage) {
  outcome_.stage = std::move(stage);
  pass_on_(outcome_);
}

void Progress::note_start_time(Seconds allowed) {
  outcome_.start_time = allowed;
  pass_on_(outcome_);
}

void Progress::learn(const Hello& hello, const std::vector<std::string>& job_gpus) {
  hello_ = hello;
  outcome_.gpus = job_gpus;
  outcome_.place = place_of(hello_, job_gpus);
  pass_on_(outcome_);
}

void Progress::add(std::optional<HookCondition> condition, Error text,
                   const std::optional<std::string>& gpu) {
  auto& notices = outcome_.notices;
  auto alike = std::ranges::find_if(notices, [&](const Notice& known) {
    return known.condition == condition && known.text == text && known.gpus.empty() == !gpu;
  });
  if (alike == notices.end()) alike = notices.insert(alike, {condition, std::move(text)});
  if (gpu && std::ranges::count(alike->gpus, *gpu) == 0) alike->gpus.push_back(*gpu);
  alike->place = place_of(hello_, alike->gpus);
  pass_on_(outcome_);
}

}  // namespace gputare::hooks
