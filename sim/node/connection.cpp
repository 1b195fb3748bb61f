#include "sim/node/connection.hpp"

#include "base/text.hpp"

namespace gputare::sim {

Error node_has_ended() {
  return {"the simulated node has ended", "a node lasts only as long as the command that it was started for"};
}

Result<Connection> Connection::open() {
  const auto folder = Folder::from_environment();
  if (!folder)
    return fail("this is not a simulated node", "run this under one: gputare-sim 8xh100 -- COMMAND");
  auto shared = SharedNode::open(folder->model());
  if (!shared) {
    return fail("cannot open the node in " + printable(folder->root.string()),
                "it has ended, or is another user's and its scenario lacks shared = true");
  }
  Connection connection(*folder, std::move(*shared));
  if (const auto caught_up = connection.ask(CatchUp{}); !caught_up) return fail(caught_up.error());
  return connection;
}

Result<Node> Connection::read() const {
  const auto node = shared_.read();
  if (!node) return fail(node_has_ended());
  return *node;
}

Result<int> Connection::ask(const Request& request) const {
  const auto reply = link_->ask(request);
  if (!reply) return fail(node_has_ended());
  if (!reply->error.empty()) return fail(printable(reply->error.view()));
  return reply->value;
}

}  // namespace gputare::sim
