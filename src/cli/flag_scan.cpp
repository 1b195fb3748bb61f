#include "cli/flag_scan.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

namespace gputare {

FlagScan scan_flags(const std::vector<KnownFlag>& known, std::vector<std::string> arguments) {
  CLI::App app;
  app.allow_extras();
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  std::vector<const CLI::Option*> options;
  options.reserve(known.size());
  for (const auto& [names, takes_a_value] : known)
    options.push_back(takes_a_value ? app.add_option(names) : app.add_flag(names));

  FlagScan scan;
  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
    scan.unknown = app.remaining();
  } catch (const CLI::CallForHelp&) {
    scan.wants_help = true;
  } catch (const CLI::ArgumentMismatch& error) {
    const std::string what = error.what();
    scan.error = what.substr(0, what.find(':')) + " needs a value";
  } catch (const CLI::Error& error) {
    scan.error = error.what();
  }
  scan.values.reserve(options.size());
  for (const auto* const option : options) scan.values.push_back(option->results());
  return scan;
}

}  // namespace gputare
