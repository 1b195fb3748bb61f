#include "commands/health/doctor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/commit.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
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
    const bool is_broken = std::ranges::count(found.items, Severity::broken, &Item::severity) > 0;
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
  diagnose_slurm(diagnosis);
  begin("the drivers");
  diagnosis.snapshot = read_node(options, deadline);
  diagnose_pid_view(options, diagnosis);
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

constexpr std::size_t severity_width = 8;
constexpr std::size_t topic_width = 15;
constexpr std::size_t page_width = 100;

/// Wraps text, and indents the lines after the first to the text's column.
std::string wrapped(std::string_view text) {
  constexpr std::size_t indent = severity_width + topic_width;
  const std::string safe = printable(text);
  std::string lines;
  std::size_t column = indent;
  for (const auto word : split(safe, ' ')) {
    if (column > indent && column + 1 + word.size() > page_width) {
      lines += '\n' + std::string(indent, ' ');
      column = indent;
    }
    if (column > indent) {
      lines += ' ';
      ++column;
    }
    lines += word;
    column += word.size();
  }
  return lines + '\n';
}

Tone tone_of(Severity severity) {
  if (severity == Severity::broken) return Tone::bad;
  if (severity == Severity::lacking) return Tone::doubtful;
  return severity == Severity::fine ? Tone::good : Tone::faint;
}

}  // namespace

Result<HealthReport> diagnose(const Flags& flags, const Style& style, Time start) {
  const CheckOptions options = salvage_options<CheckOptions>(flags);
  return answer_by(start, options, [&](const Deadline& deadline, const Offer& offer) {
    take_steps(flags, options, style, deadline, offer);
  });
}

std::string doctor_text(const Diagnosis& diagnosis, const Style& style) {
  const Hello& hello = diagnosis.snapshot.hello;
  std::string text =
      printable(fmt::format("gputare {} (commit {}) on {}, {}, {}, as {}{}", version, source_commit(),
                            diagnosis.distribution, diagnosis.kernel, diagnosis.libc, diagnosis.user,
                            is_simulated(hello) ? " (simulated GPUs)" : "")) +
      '\n';
  for (const auto& [name, value] : diagnosis.variables)
    text += fmt::format("  {}={}\n", name, printable(value));
  text += '\n';
  for (const Item& item : diagnosis.items) {
    const bool names_gpus =
        !item.gpus.empty() && (item.topic == "GPUs" || item.gpus.size() < hello.gpus.size());
    text +=
        style.paint(tone_of(item.severity), fmt::format("{:<{}}", name_of(item.severity), severity_width));
    text += fmt::format("{:<{}}", item.topic, topic_width);
    text += wrapped((names_gpus ? label_indexes(item.gpus) + ": " : "") + item.found);
    if (!item.next_step.empty())
      text += std::string(severity_width + topic_width, ' ') + wrapped("next: " + item.next_step);
  }
  return text;
}

}  // namespace gputare::health
