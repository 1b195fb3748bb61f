#include "commands/report/inputs.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "commands/report/chosen_gpus.hpp"
#include "judge/verdict/part.hpp"
#include "output/exports/outputs.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/reader.hpp"

namespace gputare {
namespace {

Result<> check_inputs_are_spared(const Options& options, const std::optional<Path>& record,
                                 const std::vector<Path>& files) {
  std::vector<output::Output> outputs{{"--record", record}};
  for (const auto& [flag, member] : output::result_files)
    if (flag != "--summary") outputs.push_back({flag, options.files.*member});
  for (const output::Output& output : outputs) {
    const auto is_the_output = [&](const Path& input) {
      return output::are_one_file(output.file, input == logs::standard_input ? "/dev/stdin" : input);
    };
    if (output.file && !read_record_header(*output.file) &&
        (logs::is_a_log(*output.file) || std::ranges::any_of(files, is_the_output)))
      return fail(fmt::format("{} would overwrite the log {}", output.flag, output.file->native()),
                  fmt::format("give {} a file of its own, and name the log after it", output.flag));
  }
  return output::check_replaceable({"--record", record});
}

}  // namespace

Result<ReportInputs> ReportInputs::prepare(const Invocation& invocation, const ReportOptions& options,
                                           const std::vector<Path>& files) {
  ReportInputs inputs;
  inputs.gpus_ = invocation.flag("gpus");
  inputs.record_ = invocation.flag("record");
  inputs.reads_twice_ =
      inputs.record_ || options.files.csv || options.files.trace || is_a_part(options.policy.part);
  inputs.log_options_.policy = options.policy;
  // A config file's phase and window are those of commands, and a log has none.
  inputs.log_options_.policy.part.phase.reset();
  inputs.log_options_.policy.part.window.reset();
  if (invocation.flag("interval")) inputs.log_options_.interval = options.interval;
  if (options.columns) {
    auto layout = logs::layout_of_list(*options.columns);
    if (!layout) return fail(layout.error());
    inputs.log_options_.layout = std::move(*layout);
  }
  if (inputs.record_ && files.size() > 1)
    return fail("--record saves one log, and several files are named", "save each by itself");
  if (std::ranges::count(files, logs::standard_input) > 1)
    return fail("standard input is named twice", "give - once");
  return check_inputs_are_spared(options, inputs.record_, files).map([&] { return std::move(inputs); });
}

Result<logs::StoredRun> ReportInputs::open(const Path& file) const {
  auto run = logs::open_stored_run(file, log_options_, reads_twice_);
  if (run && record_ && !run->is_log)
    return fail(fmt::format("--record saves a log as a record, and {} is no log", file.native()),
                "leave out --record");
  if (run && gpus_) run->read = with_chosen_gpus(std::move(run->read), *gpus_);
  return run;
}

Result<> save_as_record(const EventSource& log, const Path& file) {
  const auto saved = output::produce_file(output::place_of({"--record", file}), [&](output::Sink& sink) {
    return log([&](const Event& event) { sink.write(encode(event) + '\n'); });
  });
  if (saved) return {};
  return fail(fmt::format("cannot write the record {}: {}", file.native(), saved.error().what),
              "name another file with --record");
}

bool standard_input_has_data() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  int waiting = 0;
  return ::isatty(STDIN_FILENO) == 0 && ::poll(&input, 1, 1000) > 0 &&
         ::ioctl(STDIN_FILENO, FIONREAD, &waiting) == 0 && waiting != 0;
}

}  // namespace gputare
