#pragma once

#include <memory>

#include "base/result.hpp"
#include "sim/model/link.hpp"
#include "sim/model/shared.hpp"

namespace gputare::sim {

/// The node that this process is on, for `work`, `inject` and `state`.
class Connection {
 public:
  static Result<Connection> open();

  const Folder& folder() const { return folder_; }
  const SharedNode& shared() const { return shared_; }
  int descriptor() const { return link_->descriptor(); }

  Result<Node> read() const;
  Result<int> ask(const Request& request) const;

 private:
  Connection(Folder folder, SharedNode shared)
      : folder_(std::move(folder)), shared_(std::move(shared)), link_(std::make_unique<Link>(folder_)) {}

  Folder folder_;
  SharedNode shared_;
  std::unique_ptr<Link> link_;
};

Error node_has_ended();

}  // namespace gputare::sim
