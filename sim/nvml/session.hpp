// This process's use of the node, from `nvmlInit` to `nvmlShutdown`.
#pragma once

#include "sim/model/folder.hpp"
#include "sim/model/node.hpp"
#include "sim/model/shared.hpp"
#include "sim/nvml/abi.hpp"

namespace gputare::sim::nvml {

struct Place {
  Folder folder;
  SharedNode shared;
};

/// The node that this process is on, or null. It stays mapped until the process ends.
Place* place();

Status open_session(const Node& node);
void close_session();
/// False in a forked child too, as with the real library.
bool session_is_open();

Status request(const Change& change);

const Device* handle_of(unsigned gpu, unsigned mig_instance = no_instance);
bool is_handle(const Device* device);

}  // namespace gputare::sim::nvml
