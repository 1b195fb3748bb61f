#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/style.hpp"
#include "record/model/gpu_state.hpp"

namespace gputare {

/// A snapshot of a node, for `status` and `who`. A GPU that could not be read has `info.error` set.
struct NodeView {
  Hello hello;
  std::vector<GpuState> gpus;
  /// Set if no GPU could be read.
  std::optional<Error> error;
  std::string name;
};

std::string render_status(const NodeView& node, const Style& style);
std::string render_who(const NodeView& node, const Style& style);

std::string status_json(const NodeView& node);
std::string who_json(const NodeView& node);

}  // namespace gputare
