#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.hpp"
#include "sim/cli/commands.hpp"
#include "sim/node/background.hpp"
#include "sim/node/node_folder.hpp"

namespace gputare::sim {

int launch_command(Words words) {
  constexpr int exit_cannot_execute = 126;
  constexpr int exit_not_found = 127;
  if (words.size() < 3 || std::string_view(words[1]) != "--") {
    return report({fmt::format("'{}' is neither a command nor followed by -- and one", printable(words[0])),
                   "write gputare-sim SCENARIO -- COMMAND, or see gputare-sim --help"});
  }
  const auto library = Library::find();
  if (!library) return report(library.error());
  const auto scenario = load_scenario(words[0], library->calls());
  if (!scenario) return report(scenario.error());

  step_down_from_pid_1();
  const auto node = start_node(*scenario, *library);
  if (!node) return report(node.error());
  if (node->no_fuse) {
    report({node->no_fuse->what + ", so sysfs is plain files: no clock lock, read error or hang",
            node->no_fuse->next_step});
  }
  enter_node(node->folder, own_folder().value());

  const Words command = words.subspan(2);
  ::execvp(command[0], command.data());
  const SystemError error = last_error().value();
  return report({fmt::format("cannot run '{}': {}", printable(command[0]), error.text()), ""},
                error.code == ENOENT ? exit_not_found : exit_cannot_execute);
}

}  // namespace gputare::sim
