#pragma once

#include "record/model/summary.hpp"

namespace gputare {

/// Makes `joules_per_token` the first metric, if the summary's window is that of a serving result which
/// counts its output tokens. It takes the place of any earlier metric of that name.
void set_joules_per_token(Summary& summary);

}  // namespace gputare
