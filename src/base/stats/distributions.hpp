#pragma once

namespace gputare {

/// The quantile of Student's t distribution. It needs 0 < `p` < 1 and `freedom` > 0.
double t_quantile(double p, double freedom);

}  // namespace gputare
