#include "commands/subcommand.hpp"

#include <algorithm>

#include "base/os/user.hpp"
#include "base/text.hpp"
#include "judge/metrics/spec.hpp"

namespace gputare {

bool Subcommand::takes_flag(std::string_view flag) const {
  const auto lists_it = [&](std::string_view names) {
    return std::ranges::count(split(names, ' '), flag) > 0;
  };
  return lists_it(flag_set::basic) || std::ranges::any_of(shared_flags, lists_it) ||
         find_option(own_flags, flag) != nullptr;
}

output::OutputFiles output_files(const Invocation& invocation, const Options& options) {
  output::OutputFiles files = options.files;
  for (const auto& [flag, member] : output::result_files)
    if (!invocation.subcommand->takes_flag(flag.substr(2))) (files.*member).reset();
  files.record = options.record;
  for (const MetricSpec& spec : options.metrics.specs) files.inputs.push_back({"--metric", spec.file});
  if (const auto window = parse_window(options.policy.part.window.value_or("")))
    files.inputs.push_back({"--window", window->file});
  return files;
}

output::OutputFiles files_after_an_error(const Invocation& invocation) {
  const Subcommand& subcommand = *invocation.subcommand;
  open_files_as_sudo_user();
  auto files = output_files(invocation, salvage_options(invocation.flags));
  // With a flag's value forgotten, the word that it took may be the benchmark.
  const bool lacks_operands = subcommand.takes != Subcommand::Operands::none && invocation.operands.empty();
  std::vector<std::optional<Path>> taken{files.record};
  for (const auto& [flag, member] : output::result_files) {
    auto& file = files.*member;
    const bool is_taken =
        std::ranges::any_of(taken, [&](const auto& other) { return output::are_one_file(file, other); });
    if ((lacks_operands && flag != "--summary") || is_taken || !output::check_output({flag, file}, files))
      file.reset();
    taken.push_back(file);
  }
  return files;
}

void export_error(CommandResult& result, const Invocation& invocation, std::string_view command,
                  const Error& error) {
  auto contents = output::contents_of_error(command, error);
  contents.summary = output::text_of([&] { return result.json; });
  result.written.errors = output::write_outputs(files_after_an_error(invocation), contents).errors;
}

CommandResult refuse(const Invocation& invocation, const Error& error) {
  const Subcommand* const subcommand = invocation.subcommand;
  const bool has_its_own = subcommand != nullptr && subcommand->failure != nullptr;
  return has_its_own ? subcommand->failure(invocation, error) : failure(error, invocation.wants_json());
}

}  // namespace gputare
