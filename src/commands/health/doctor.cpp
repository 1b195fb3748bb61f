#include "commands/health/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/os/child_process.hpp"
#include "base/text.hpp"
#include "commands/health/diagnosis.hpp"
#include "record/model/outcome.hpp"

namespace gputare::health {
namespace {

Item config_item(const Flags& flags) {
  if (const auto options = resolve_options(flags); !options)
    return {"config", Severity::broken, options.error().what, options.error().next_step};
  std::vector<std::string> files;
  if (file_exists(site_config)) files.emplace_back(site_config);
  if (const auto own = users_config(flags)) files.push_back(own->native());
  if (files.empty())
    return {"config", Severity::absent, fmt::format("no {}, --config or GPUTARE_CONFIG", site_config)};
  return {"config", Severity::fine, join(files, ", ")};
}

void take_steps(const Flags& flags, const CheckOptions& options, const Style& style, const Deadline& deadline,
                const Offer& offer) {
  const auto answer_with = [&](const Diagnosis& found) {
    const bool is_broken = std::ranges::count(found.items, Severity::broken, &Item::standing) > 0;
    offer({is_broken ? exit_code::error : exit_code::ok,
           options.json ? doctor_json(found) : doctor_text(found, style)});
  };
  Diagnosis diagnosis;
  const auto begin = [&](std::string_view step) {
    Diagnosis cut_short = diagnosis;
    cut_short.add({"doctor", Severity::broken, fmt::format("it hung or crashed while it looked at {}", step),
                   "if the host is only slow, raise --timeout"});
    answer_with(cut_short);
  };

  begin("the host");
  describe_system(diagnosis);
  for (const Option& option : flags.table)
    if (const auto value = option.variable != nullptr ? environment_variable(option.variable) : std::nullopt)
      diagnosis.variables.emplace_back(option.variable, *value);
  diagnosis.add(config_item(flags));
  diagnose_pid_view(options, diagnosis);
  diagnose_slurm(diagnosis);
  begin("the drivers");
  diagnosis.examination = examine(options, deadline);
  diagnose_drivers(options, diagnosis);
  diagnose_gpus(diagnosis);
  begin("the state folder");
  diagnose_state_folder(options, diagnosis);
  begin("the routes to privilege");
  diagnose_privilege(options, diagnosis);
  // The libraries come last, since a library runs code of its own as it is loaded.
  begin("the vendor's libraries");
  diagnose_libraries(diagnosis);
  answer_with(diagnosis);
}

}  // namespace

Result<Answer> diagnose(const Flags& flags, const Style& style, Time start) {
  const CheckOptions options = salvage_options<CheckOptions>(flags);
  return answer_by(start, options, [&](const Deadline& deadline, const Offer& offer) {
    take_steps(flags, options, style, deadline, offer);
  });
}

}  // namespace gputare::health
