#pragma once

#include <map>
#include <string>

#include "commands/validate/examination.hpp"

namespace gputare::validate {

/// Says in `check` how a sensor that gave a wrong reading is wrong: it gives no number, is stuck, is off by a
/// factor, is late, or shows another GPU. `all` has the tests of all GPUs, by UUID.
void diagnose(const Trial& trial, const Examination& failed, const std::map<std::string, Examination>& all,
              FieldCheck& check);

}  // namespace gputare::validate
