#pragma once

#include <string>
#include <utility>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "base/time.hpp"

namespace gputare {

/// A sysfs attribute that is read again and again. It stays open, since finding a file costs more than
/// reading it, and a read from the start asks the driver anew.
class PolledAttribute {
 public:
  /// Sysfs tells at once that a file has gone. In a copy of sysfs, gputare checks whether a file was removed
  /// or replaced only once per `trust`, since the check costs as much as the read.
  PolledAttribute(Path file, Seconds trust) : file_(std::move(file)), trust_(trust) {}

  SystemResult<std::string> read(Time now);

 private:
  bool is_still_there(Time now);

  Path file_;
  Seconds trust_;
  UniqueFd kept_;
  bool is_in_sysfs_ = false;
  Time checked_;
};

/// Call this before the first thread starts. Afterwards, each doubling of the table of descriptors
/// waits for the kernel's RCU, which takes many milliseconds.
void make_room_for_polled_attributes();

}  // namespace gputare
