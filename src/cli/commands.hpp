#pragma once

#include "cli/invocation.hpp"

// Each returns the exit code, unless it ends the process by a signal.

namespace gputare::cli {

int run(const Invocation& invocation);
int wait(const Invocation& invocation);
int status(const Invocation& invocation);
int who(const Invocation& invocation);
int report(const Invocation& invocation);
int start(const Invocation& invocation);
int stop(const Invocation& invocation);
int mark(const Invocation& invocation);
int lock(const Invocation& invocation);
int load(const Invocation& invocation);
int restore(const Invocation& invocation);
int daemon(const Invocation& invocation);
int monitor_gpus(const Invocation& invocation);
int slurm(const Invocation& invocation);
int compare(const Invocation& invocation);
int sweep(const Invocation& invocation);
int check(const Invocation& invocation);
int doctor(const Invocation& invocation);

int validate_telemetry(const Invocation& invocation);

int refuse(const Invocation& invocation, const Error& error);
int refuse_check(const Invocation& invocation, const Error& error);
int refuse_compare(const Invocation& invocation, const Error& error);
int refuse_run(const Invocation& invocation, const Error& error);
int refuse_slurm(const Invocation& invocation, const Error& error);
int refuse_sweep(const Invocation& invocation, const Error& error);
int refuse_validate(const Invocation& invocation, const Error& error);
int refuse_wait(const Invocation& invocation, const Error& error);

}  // namespace gputare::cli
