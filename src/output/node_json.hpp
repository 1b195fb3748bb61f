#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/locks.hpp"
#include "output/node_view.hpp"

// Each is one document, ending in a newline.

namespace gputare {

std::string status_json(const NodeView& node);
std::string who_json(const NodeView& node);
std::string wait_json(const GateEnded& gate, const std::optional<Error>& error,
                      const std::vector<std::string>& ready_gpus = {});
std::string start_json(const std::string& run_id, const std::vector<std::string>& gpus,
                       const std::string& record);
std::string lock_json(const LockResult& result);
std::string restore_json(const RestoreResult& result);

/// The summaries of several records, under the gravest of their exit codes.
std::string reports_json(const std::vector<std::string>& summaries, int exit_code);

}  // namespace gputare
