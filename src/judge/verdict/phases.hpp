#pragma once

#include <span>

#include "judge/verdict/context.hpp"
#include "record/model/summary.hpp"

// Each phase's conditions and verdict. The rules judge the run once, and a phase gets the findings whose
// times reach into it.

namespace gputare {

class GpuWatch;

/// Gives each phase its energy and conditions on these GPUs, which are in order of node and index.
void measure_phases(std::span<Phase> phases, const RunContext& run, std::span<const GpuWatch* const> gpus);

/// Makes a note of each disturbance that reached nothing but attempts which had been replaced by this time.
/// The findings' times count from `origin`.
void excuse_replaced_attempts(std::span<Finding> findings, const PhaseTable& phases, Moment origin,
                              Moment by);

/// Removes the attempts that later ones have replaced, and excuses their disturbances. Call it after
/// `measure_phases`.
void drop_replaced_attempts(Summary& summary, const RunContext& run);

/// Gives each phase its findings and its verdict. The summary's findings must be in their final order.
void judge_phases(Summary& summary);

/// Where a suite has reported several cases at once, it is not known which ran when. The later ones then seem
/// to take no time, and get the findings of the first as well.
void share_findings_of_cases(std::span<Phase> cases);

/// Adds findings to a phase whatever their times are, and gives it the verdict that then follows.
void blame_phase(Phase& phase, std::span<const Finding> findings);

/// Returns the whole run's phases. Those that lie in the judged part get the verdicts that they have there.
std::vector<Phase> phases_beside_part(std::vector<Phase> of_whole, const Summary& part);

}  // namespace gputare
