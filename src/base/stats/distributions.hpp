#pragma once

namespace gputare {

/// The value that Student's t, with `freedom` degrees (over 0), stays below with probability `p` (inside 0 to
/// 1).
double t_quantile(double p, double freedom);

}  // namespace gputare
