#include <fmt/format.h>

#include "sim/cli/commands.hpp"
#include "sim/node/connection.hpp"
#include "sim/node/library.hpp"
#include "sim/scenario/event_keys.hpp"

namespace gputare::sim {
namespace {

Result<Keys> keys_of(Words words) {
  if (words.empty()) return fail("inject needs an event", "try gputare-sim inject tenant gpu=0 memory=20GiB");
  Keys keys;
  for (const std::string_view word : words) {
    const std::size_t equals = word.find('=');
    if (equals != std::string_view::npos) {
      keys.add(std::string(word.substr(0, equals)), std::string(word.substr(equals + 1)));
    } else if (word.data() == words.front()) {
      keys.add("kind", std::string(word));
    } else {
      return fail(fmt::format("'{}' is not KEY=VALUE", printable(word)));
    }
  }
  return keys;
}

Result<int> inject(const Keys& keys) {
  const auto connection = Connection::open();
  if (!connection) return fail(connection.error());
  const auto node = connection->read();
  if (!node) return fail(node.error());
  const auto library = Library::find();
  if (!library) return fail(library.error());
  return read_event(keys, *node, library->calls()).and_then([&](const Event& event) {
    return connection->ask(event);
  });
}

}  // namespace

int inject_command(Words words) {
  const auto tenant_pid = keys_of(words.subspan(1)).and_then(inject);
  if (!tenant_pid) return report(tenant_pid.error());
  if (*tenant_pid != 0) fmt::print("{}\n", *tenant_pid);
  return 0;
}

}  // namespace gputare::sim
