#include "node/driver/amd/control_files.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.hpp"
#include "node/driver/amd/sysfs.hpp"
#include "node/driver/changing.hpp"

namespace gputare::amd {
namespace {

std::string advice_for(SystemError error) {
  switch (error.code) {
    case EACCES:
      return ::geteuid() == 0
                 ? "this root is not the host's, or a virtual machine's host keeps the controls: "
                   "lock from the host"
                 : "changing settings needs root: run gputare with sudo";
    case EROFS: return "/sys is read-only here, as in any container without --privileged: lock from the host";
    case EPERM:
    case EBUSY: return "the GPU is being reset: try again when it is back";
    case EINVAL: return "the driver or the firmware refused it: see dmesg, or run without this setting";
    case ENOENT: return "run without this setting";
    default: return "see dmesg";
  }
}

}  // namespace

ChangeResult<std::string> read_control(const Card& card, const Attribute& attribute) {
  const auto text = read_bytes(attribute.file, attribute.name);
  if (text) return std::string{trim(*text)};
  if (card.why_missing(text.error()) == Missing::asleep)
    return refuse("it is asleep, so its settings cannot be read and saved",
                  "keep it awake with " + shell_command(Writes{{{card.folder() / "power/control"}, "on"}}));
  return refuse(fmt::format("cannot read {}: {}", attribute.file.string(), text.error().text()),
                advice_for(text.error()));
}

ChangeResult<> write_controls(std::span<const Write> writes) {
  bool changed = false;
  for (const auto& [attribute, line] : writes) {
    if (const auto written = write_line(attribute.file.parent_path(), attribute.name, line); !written) {
      const SystemError error = written.error();
      return tl::make_unexpected(ChangeFailure{
          .error = {fmt::format("cannot write '{}' to {}: {}", line, attribute.file.string(), error.text()),
                    advice_for(error)},
          .changed = changed,
          .denied = error.code == EACCES || error.code == EROFS});
    }
    changed = true;
  }
  return {};
}

std::string shell_command(std::span<const Write> writes) {
  std::vector<std::string> commands;
  for (const auto& [attribute, line] : writes)
    commands.push_back(fmt::format("{} | {}", shell_words(std::array<std::string, 2>{"echo", line}),
                                   shell_words(std::array<std::string, 3>{"sudo", "tee", attribute.file})));
  return join(commands, " && ");
}

tl::unexpected<ChangeFailure> did_not_take(const std::string& written, const std::string& read) {
  return tl::make_unexpected(
      ChangeFailure{.error = {fmt::format("the driver took {}, but it reads back as {}", written, read),
                              "see dmesg; a virtual machine's host may not let it change settings"},
                    .changed = true});
}

}  // namespace gputare::amd
