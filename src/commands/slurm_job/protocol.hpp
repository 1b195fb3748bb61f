#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "record/model/event.hpp"
#include "record/model/hold.hpp"
#include "session/config/options.hpp"

// What the supervisor and its node runners say to each other, as JSON. Both ends are the same build.
//
// A node runner finds its `RunnerConfig` in the environment, since srun passes no input until every node has
// started. Orders are lines on its input, and every node runner gets all of them. Reports are cut
// into the frames that the end of this file describes.
//
//   supervisor                                 each node runner
//                                        {"greeting":PID}
//   {"order":"ping","id":1}              {"pong":1,"clock_us":N}      a few at first, then as a heartbeat
//   {"order":"open","id":4}              hello, selection, {"answer":4}
//   {"order":"wait","id":5,...}          progress*, {"answer":5,"gate":{...}}
//   {"order":"prepare","id":6}           locked?, a snapshot, {"answer":6}, then samples unasked
//   {"order":"look","id":0}              no answer; the samples after a mark come with the others
//                                        {"onlookers":true}           once somebody there wants the verdict
//                                        so far
//   {"order":"share","id":0,...}         no answer; the verdict goes on the node's ticket
//   {"order":"look-again","id":7,...}    a snapshot, {"answer":7}
//   {"order":"release","id":8}           released?, {"answer":8}
//   the end of input                     it restores what it still holds, and ends

namespace gputare {

constexpr const char* runner_config_variable = "GPUTARE_NODE_RUNNER_CONFIG";

enum class RunnerMode {
  run,      // the steps of a `Target`, as ordered
  lock,     // `prepare` locks; `keep` makes that final; `release`, or the end of input, undoes it
  command,  // runs `RunnerConfig::subcommand` at once, and answers order 0
  mend,     // undoes what the run's dead node runner left, at once, and answers order 0
  view,     // sends what `gputare top` shows of the node, again and again
};

constexpr auto names(RunnerMode /*tag*/) {
  return std::to_array<Named<RunnerMode>>({{RunnerMode::run, "run"},
                                           {RunnerMode::lock, "lock"},
                                           {RunnerMode::command, "command"},
                                           {RunnerMode::mend, "mend"},
                                           {RunnerMode::view, "view"}});
}

struct RunnerConfig {
  RunnerMode mode = RunnerMode::run;
  std::string subcommand;
  TypedOptions typed;
  RunStarted header;
  int nodes = 1;
  /// The path to which srun has copied this program. The node runner removes the copy.
  std::optional<std::string> copy;
  /// A command follows the gate.
  bool has_command = false;
};

enum class Verb { ping, open, wait, prepare, look, look_at_once, share, take_last_snapshot, keep, release };

constexpr auto names(Verb /*tag*/) {
  return std::to_array<Named<Verb>>({{Verb::ping, "ping"},
                                     {Verb::open, "open"},
                                     {Verb::wait, "wait"},
                                     {Verb::prepare, "prepare"},
                                     {Verb::look, "look"},
                                     {Verb::look_at_once, "look-at-once"},
                                     {Verb::share, "share"},
                                     {Verb::take_last_snapshot, "look-again"},
                                     {Verb::keep, "keep"},
                                     {Verb::release, "release"}});
}

struct Order {
  Verb verb = Verb::ping;
  int id = 0;
  /// For `wait`: how much of --wait-timeout has gone.
  std::optional<Seconds> waited;
  /// For `take_last_snapshot`: the command's process.
  std::optional<ProcessId> command;
  /// For `share`.
  std::optional<SoFar> so_far;
};

struct Greeting {
  int pid = 0;
};

struct Pong {
  int id = 0;
  Time clock;
};

/// What a subcommand printed on one node.
struct NodeOutput {
  int exit_code = 0;
  std::string out;
  std::string err;
};

struct Answer {
  int id = 0;
  std::optional<Error> error;
  std::optional<GateEnded> gate;
  std::optional<NodeOutput> output;
};

/// What keeps the node's gate shut.
struct Obstacles {
  std::vector<std::string> lines;
  std::string fingerprint;
};

/// Text that a local run would have put on standard error.
struct Notice {
  std::string text;
};

/// Somebody on the node has begun, or has ceased, to want the run's verdict so far.
struct Onlookers {
  bool are_there = false;
};

/// What `gputare top` shows of the node, in that command's own encoding.
struct View {
  std::string encoded;
};

/// The node runner was told to end, by someone other than the supervisor. It has restored what it could.
struct Farewell {
  std::string reason;
};

using Report = std::variant<Event, Greeting, Pong, Answer, Obstacles, Notice, Onlookers, View, Farewell>;

std::string encode_runner_config(const RunnerConfig& config);
std::string encode_order(const Order& order);
std::string encode_report(const Report& report);

std::optional<RunnerConfig> decode_runner_config(std::string_view text);
std::optional<Order> decode_order(std::string_view text);
std::optional<Report> decode_report(std::string_view text);

// srun merges the output of all tasks, and keeps a line whole only up to 1,024 bytes. So a node runner cuts
// each message into frames, one a line:
//
//   @NODE SEQUENCE + PART      more parts follow
//   @NODE SEQUENCE . PART      the message ends
//
// Each node counts its frames from 0.

constexpr std::size_t longest_frame = 1000;

struct Frame {
  std::string_view node;
  std::uint64_t sequence = 0;
  bool more = false;
  std::string_view part;
};

/// Returns nothing for any other line, such as one that a site's TaskProlog prints.
std::optional<Frame> parse_frame(std::string_view line);

class FrameWriter {
 public:
  explicit FrameWriter(std::string node) : node_(std::move(node)) {}

  /// Cuts a message, which must hold no newline, into lines.
  std::string cut(std::string_view message);

 private:
  std::string node_;
  std::uint64_t sequence_ = 0;
};

/// Puts one node's frames together again.
class FrameReader {
 public:
  static constexpr std::size_t longest_message = std::size_t{16} << 20U;

  struct Progress {
    /// Frames before this one were lost. The next message may then be only the tail of one.
    bool gap = false;
    std::optional<std::string> message;
  };

  Progress take(const Frame& frame);

 private:
  std::uint64_t expected_ = 0;
  std::string begun_;
};

}  // namespace gputare
