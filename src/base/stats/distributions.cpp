#include "base/stats/distributions.hpp"

#include <boost/math/distributions/students_t.hpp>

namespace gputare {

double t_quantile(double p, double freedom) {
  namespace policies = boost::math::policies;
  // The policy turns off exceptions, and also long double, which is slow where it is emulated.
  using Policy =
      policies::policy<policies::domain_error<policies::ignore_error>,
                       policies::overflow_error<policies::ignore_error>,
                       policies::evaluation_error<policies::ignore_error>, policies::promote_double<false>>;
  return quantile(boost::math::students_t_distribution<double, Policy>{freedom}, p);
}

}  // namespace gputare
