#pragma once

#include <span>

#include "base/os/unique_fd.hpp"
#include "node/driver/driver.hpp"

// Helpers that both vendors use to change a GPU's settings.

namespace gputare {

/// Holds a descriptor open for as long as this thread's changes can still land. A child program that makes a
/// change inherits the descriptor too, since that program may outlive us.
class ChangeUnderWay {
 public:
  explicit ChangeUnderWay(UniqueFd token);
  ~ChangeUnderWay();
  ChangeUnderWay(const ChangeUnderWay&) = delete;
  ChangeUnderWay& operator=(const ChangeUnderWay&) = delete;

  /// This thread's descriptor, or -1.
  static int token();

 private:
  UniqueFd token_;
};

/// A failure in which nothing has changed, and which no other route would avoid.
tl::unexpected<ChangeFailure> refuse(Error error);
tl::unexpected<ChangeFailure> refuse(std::string what, std::string next_step);

/// A failure for lack of privilege, in which nothing has changed.
tl::unexpected<ChangeFailure> deny(std::string what, std::string next_step);

/// Rounds `wanted` to a whole unit, or refuses it with the valid range. `kind` names the setting in the
/// message: "clock", "memory clock".
ChangeResult<Megahertz> within(Megahertz wanted, Megahertz lowest, Megahertz highest, std::string_view kind);
ChangeResult<Watts> within(Watts wanted, Watts lowest, Watts highest);

/// Returns the step nearest to `wanted`, or refuses it with the valid range. `steps` must be ascending and
/// not empty.
ChangeResult<Megahertz> nearest_step(Megahertz wanted, std::span<const Megahertz> steps,
                                     std::string_view kind);

/// A restore goes on after a failure. This adds a failure to `outcome`, with the command that repairs it.
void add_restore_failure(ChangeResult<>& outcome, ChangeFailure failure, const std::string& mend);

}  // namespace gputare
