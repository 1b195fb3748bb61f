#include "node/driver/nvidia/smi.hpp"

#include <fmt/format.h>
#include <fnmatch.h>
#include <regex.h>
#include <sys/wait.h>
#include <unistd.h>

#include <optional>
#include <sstream>
#include <string>
#include <string_view>

#include "base/os/child_process.hpp"
#include "base/os/files.hpp"
#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "base/text.hpp"
#include "node/driver/changing.hpp"
#include "node/driver/driver_call.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {
namespace {

/// sudo takes a pattern between ^ and $ for a regular expression, and any other for a wildcard.
bool fits(const std::string& pattern, const std::string& text, int wildcard_flags) {
  if (!pattern.starts_with('^') || !pattern.ends_with('$'))
    return ::fnmatch(pattern.c_str(), text.c_str(), wildcard_flags) == 0;
  regex_t expression;
  if (::regcomp(&expression, pattern.c_str(), REG_EXTENDED | REG_NOSUB) != 0) return false;
  const bool found = ::regexec(&expression, text.c_str(), 0, nullptr, 0) == 0;
  ::regfree(&expression);
  return found;
}

bool names_program(const std::string& pattern, const Path& program) {
  const Path named = pattern.ends_with('/') ? pattern / program.filename() : Path{pattern};
  std::error_code absent;
  return fits(named, program, FNM_PATHNAME) ||
         (named.filename() == program.filename() && std::filesystem::equivalent(named, program, absent));
}

bool covers(std::string_view rule, const Path& program, const std::string& arguments) {
  // A digest may stand before the path. sudo itself checks that.
  while (rule.starts_with("sha") && rule.find(' ') != std::string_view::npos)
    rule = trim(rule.substr(rule.find(' ')));
  if (rule == "ALL") return true;
  const auto blank = rule.find(' ');
  return names_program(std::string{rule.substr(0, blank)}, program) &&
         (blank == std::string_view::npos || fits(std::string{trim(rule.substr(blank))}, arguments, 0));
}

/// Whether the last of `wanted` in a list such as "ALL, !root" is affirmed. Returns nothing if the list has
/// none of them.
std::optional<bool> last_mention(std::string_view list, std::initializer_list<std::string_view> wanted) {
  std::optional<bool> affirmed;
  for (const auto piece : split(list, ',')) {
    const auto item = trim(piece);
    for (const auto word : wanted)
      if (item.substr(item.starts_with('!') ? 1 : 0) == word) affirmed = !item.starts_with('!');
  }
  return affirmed;
}

/// Whether the rules that `sudo -ll` has listed let their user run a command as root with no password. A rule
/// that is not understood counts as a refusal.
bool needs_no_password(std::string_view listing, const Path& program, const std::string& arguments) {
  bool asks_by_default = true;
  bool in_defaults = false;
  bool as_root = false;
  bool asks = true;
  bool granted = false;
  for (const auto line : split(listing, '\n')) {
    if (!line.starts_with(' ')) in_defaults = line.starts_with("Matching Defaults");
    if (in_defaults) {
      asks_by_default = last_mention(line, {"authenticate"}).value_or(asks_by_default);
    } else if (const auto users = find_value(trim(line), "RunAsUsers", ':')) {
      as_root = last_mention(*users, {"ALL", "root", "#0", "%root"}).value_or(false);
      asks = asks_by_default;
    } else if (const auto options = find_value(trim(line), "Options", ':')) {
      asks = last_mention(*options, {"authenticate"}).value_or(asks);
    } else if (as_root && line.starts_with('\t')) {
      // The last rule that covers a command decides.
      const bool forbids = trim(line).starts_with('!');
      if (covers(trim(line).substr(forbids ? 1 : 0), program, arguments)) granted = !forbids && !asks;
    }
  }
  return granted;
}

using Words = std::vector<std::string>;

constexpr Seconds program_limit = 30s;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `name` must be a literal: it is what a hung call is reported as.
SystemResult<ProgramResult> run_as_call(const char* name, const Words& words) {
  const DriverCall call{name};
  // The standard streams are the only descriptors that sudo passes on.
  return run_program(words, program_limit, ChangeUnderWay::token());
}

std::string first_line(const std::string& output) {
  constexpr std::size_t longest = 200;
  return printable(split(trim(output), '\n').front().substr(0, longest));
}

std::string describe_run(const Words& words, const ProgramResult& result) {
  const std::string said = first_line(result.output);
  return fmt::format("`{}` {}{}", shell_words(words),
                     result.wait_status ? describe_ending(*result.wait_status)
                                        : "had not ended after " + to_text(program_limit),
                     said.empty() ? "" : " (" + said + ")");
}

std::string sudoers_advice(const Path& smi) {
  return fmt::format(
      "have sudoers allow user {} to run {} with NOPASSWD; the administrator's manual has narrow rules",
      printable(user_name(::getuid())), printable(smi.string()));
}

ChangeResult<Path> find_for_sudo(std::string_view name) {
  if (auto file = find_program(name)) return std::move(*file);
  return deny(fmt::format("{} is not on PATH", name), "install it, or add its folder to PATH");
}

/// The NVML code behind a run. The exit statuses up to 15 are NVML's own, but for a setting that the GPU
/// lacks the tool only prints a warning, and exits 0.
nvml::Return code_of(const ProgramResult& result) {
  constexpr int last_code_passed_on = 15;
  if (!result.wait_status) return nvml::timeout;
  const int status = *result.wait_status;
  if (!WIFEXITED(status) || WEXITSTATUS(status) > last_code_passed_on) return nvml::unknown_error;
  const std::string said = lower_case(result.output);
  const auto says = [&](std::string_view words) { return said.find(words) != std::string::npos; };
  if (says("not supported") || says("no supported devices")) return nvml::not_supported;
  if (says("insufficient permissions")) return nvml::no_permission;
  return static_cast<nvml::Return>(WEXITSTATUS(status));
}

SetterResult<std::string> run_smi(Control control, const Words& arguments, Setter setter) {
  const auto stop = [](const ChangeFailure& failure, bool unsupported = false) {
    return tl::make_unexpected(SetterFailure{failure, unsupported});
  };
  const bool by_sudo = setter == Setter::sudo;
  const auto smi = find_for_sudo("nvidia-smi");
  if (!smi && by_sudo) return stop(smi.error());
  if (!smi)
    return stop({{"vboost needs nvidia-smi, which is not on PATH", smi.error().error.next_step}}, true);
  Words words = Words{*smi} + arguments;
  if (by_sudo) {
    const auto sudo = find_for_sudo("sudo");
    if (!sudo) return stop(sudo.error());
    words = Words{*sudo, "-n"} + words;
  }

  const auto result = run_as_call(by_sudo ? "sudo nvidia-smi" : "nvidia-smi", words);
  if (!result)
    return stop({{fmt::format("cannot start {}: {}", printable(words.front()), result.error().text()),
                  "see that it runs from a shell"}});
  // nvidia-smi never exits with status 1, while sudo does whenever it refuses.
  if (by_sudo && result->exited_with(1))
    return stop(deny(describe_run(words, *result), sudoers_advice(*smi)).value());
  const nvml::Return code = code_of(*result);
  if (code == nvml::success) return result->output;
  return setter_failure(control, code, describe_run(words, *result), by_sudo || ::geteuid() == 0);
}

/// Parses the rows that read `| GPU vboost HIGHEST CURRENT |`.
std::vector<Slider> parse_sliders(const std::string& listing) {
  std::vector<Slider> sliders;
  for (const auto line : split(listing, '\n')) {
    std::istringstream row{std::string{line}};
    char bar = 0;
    int gpu = 0;
    std::string name;
    Slider slider{};
    if (row >> bar >> gpu >> name >> slider.highest >> slider.value && bar == '|' && name == "vboost")
      sliders.push_back(slider);
  }
  return sliders;
}

/// What sudo prints when asked with `question`, if it agrees. `-k` makes it ignore a remembered password.
ChangeResult<std::string> ask_sudo(const Path& sudo, const Words& question, const Path& smi) {
  const Words words = Words{sudo, "-n", "-k"} + question;
  const auto result = run_as_call("sudo -l", words);
  if (!result)
    return deny(fmt::format("cannot start {}: {}", printable(sudo.string()), result.error().text()),
                "see that it runs from a shell");
  if (!result->exited_with(0)) return deny(describe_run(words, *result), sudoers_advice(smi));
  return result->output;
}

}  // namespace

SetterResult<> change_by_smi(const SettingChange& change, const std::string& uuid, Setter setter) {
  return run_smi(change.control, smi_arguments(change, uuid), setter).map([](const std::string& /*said*/) {});
}

SetterResult<Slider> read_vboost(const std::string& uuid) {
  const auto listing = run_smi(Control::vboost, {"boost-slider", "-i", uuid, "-l"}, Setter::driver);
  if (!listing) {
    SetterFailure failure = listing.error();
    failure.failure.changed = false;
    return tl::make_unexpected(std::move(failure));
  }
  const auto sliders = parse_sliders(*listing);
  if (sliders.size() == 1) return sliders.front();
  const Error error{
      sliders.empty() ? "`nvidia-smi boost-slider -l` lists no vboost for it"
                      : "this nvidia-smi does not keep boost-slider to one GPU, so others' GPUs would change",
      "run without --vboost"};
  return tl::make_unexpected(SetterFailure{{error}, true});
}

ChangeResult<> prove_sudo_allows(std::span<const SettingChange> changes, const std::string& uuid) {
  const auto sudo = find_for_sudo("sudo");
  const auto smi = find_for_sudo("nvidia-smi");
  if (!sudo || !smi) return tl::make_unexpected(sudo ? smi.error() : sudo.error());
  // `sudo -l COMMAND` agrees to a command that needs a password, so long as any other needs none. Only the
  // long listing tells the two apart.
  const auto listing = ask_sudo(*sudo, {"-ll"}, *smi);
  if (!listing) return tl::make_unexpected(listing.error());
  for (const SettingChange& change : changes) {
    const Words arguments = smi_arguments(change, uuid);
    const Words command = Words{*smi} + arguments;
    if (::getuid() != 0 && !needs_no_password(*listing, *smi, join(arguments, " ")))
      return deny(fmt::format("sudo does not allow `{}` without a password", shell_words(command)),
                  sudoers_advice(*smi));
    if (const auto allowed = ask_sudo(*sudo, Words{"-l"} + command, *smi); !allowed)
      return tl::make_unexpected(allowed.error());
  }
  return {};
}

}  // namespace gputare::nvidia
