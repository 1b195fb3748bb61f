#pragma once

#include <span>

#include "base/os/unique_fd.hpp"
#include "node/driver/driver.hpp"

// What both vendors' setters share.

namespace gputare {

/// Holds a descriptor open for as long as this thread's changes can still land. A program that makes one gets
/// it too, since that program may outlive us.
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

/// Nothing has changed, and no other route would do better.
tl::unexpected<ChangeFailure> refuse(Error error);
tl::unexpected<ChangeFailure> refuse(std::string what, std::string next_step);

/// Nothing has changed, for lack of privilege.
tl::unexpected<ChangeFailure> deny(std::string what, std::string next_step);

/// `wanted` to a whole unit, or the range. `kind` names it in the message: "clock", "memory clock".
ChangeResult<Megahertz> within(Megahertz wanted, Megahertz lowest, Megahertz highest, std::string_view kind);
ChangeResult<Watts> within(Watts wanted, Watts lowest, Watts highest);

/// The nearest of `steps`, which are ascending and not empty, or their range.
ChangeResult<Megahertz> nearest_step(Megahertz wanted, std::span<const Megahertz> steps,
                                     std::string_view kind);

/// A restore goes on after a failure. This adds one, with the command that mends it, to those before.
void add_restore_failure(ChangeResult<>& outcome, ChangeFailure failure, const std::string& mend);

}  // namespace gputare
