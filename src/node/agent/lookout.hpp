#pragma once

#include <optional>

#include "node/agent/pacing.hpp"
#include "record/model/event.hpp"

namespace gputare {

/// Decides when the processes of a GPU that the run does not watch are worth listing. A list is costly and
/// memory is cheap to read, and no process comes without memory.
class Lookout {
 public:
  bool list_is_due(const Reading<Bytes>& used, Time now);

 private:
  std::optional<Time> listed_at_;
  /// Since it last grew.
  std::optional<Bytes> lowest_;
  int lists_owed_ = 0;
  Allowance allowance_;
};

/// What tells whose the processes are, and their sizes. They are mostly other people's, whose arguments do
/// not belong in our record.
ProcessesListed only_identities(ProcessesListed listed, Vendor vendor);

bool differ_in_more_than_sizes(ProcessesListed earlier, const ProcessesListed& later);

}  // namespace gputare
