#pragma once

#include <string>

#include "commands/sweep/study.hpp"
#include "output/exports/document.hpp"
#include "output/exports/junit.hpp"
#include "output/style.hpp"

namespace gputare::sweep {

/// The sweep for a terminal, without its failure. The text is empty if there is no point to show.
std::string study_text(const Study& study, const Style& style);
std::string study_json(const Study& study);
/// A row for each point.
std::string study_csv(const Study& study);
/// A case for each point, and one for the whole.
output::TestReport study_junit(const Study& study);
output::Document study_document(const Study& study);

}  // namespace gputare::sweep
