#pragma once

#include "base/result.hpp"
#include "sim/model/folder.hpp"
#include "sim/node/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace gputare::sim {

/// A new, empty folder that only this user can enter.
Result<Folder> make_folder();

/// Adds the library, nvidia-smi, the device files and the empty folders.
Result<> furnish(const Folder& folder, const Scenario& scenario, const Library& library);

/// Lets every user use what the folder holds by now.
Result<> open_to_others(const Folder& folder);

void remove_folder(const Folder& folder);

/// Sets the variables that put this process, and what it executes, on the node.
void enter_node(const Folder& folder, const Path& bin_folder);

}  // namespace gputare::sim
