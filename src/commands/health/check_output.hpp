#pragma once

#include <string>
#include <vector>

#include "commands/health/examination.hpp"
#include "commands/health/findings.hpp"

namespace gputare::health {

/// The exit code that Nagios gives to this state, from 0 to 3.
int exit_code_of(State state);

/// The first line, without its state or its performance data.
std::string headline(const Examination& examination, const std::vector<Finding>& findings);

std::string nagios_text(const Examination& examination, const std::vector<Finding>& findings,
                        const CheckOptions& options);

std::string check_json(const Examination& examination, const std::vector<Finding>& findings);

}  // namespace gputare::health
