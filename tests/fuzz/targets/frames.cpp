// What travels through srun: frames, the messages in them, and Slurm's lists of nodes.

#include <fmt/format.h>

#include "base/text.hpp"
#include "commands/slurm_job/allocation.hpp"
#include "commands/slurm_job/protocol.hpp"
#include "fuzz/target.hpp"

namespace gputare::fuzz {
namespace {

void check_said(auto decode, auto encode, std::string_view text) {
  const auto said = decode(text);
  if (!said) return;
  const std::string written = encode(*said);
  const auto again = decode(written);
  require(again && encode(*again) == written, "a message reads back as it was written");
}

/// The frame numbered `lost` never arrives.
void check_framing(const std::string& message, std::size_t lost) {
  FrameWriter writer{"n1"};
  std::string output = writer.cut(message);
  output += writer.cut("last");
  output.pop_back();
  const auto lines = split(output, '\n');
  FrameReader reader;
  Texts messages;
  bool gap = false;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    const auto frame = parse_frame(lines[at]);
    require(frame && frame->node == "n1" && lines[at].size() < longest_frame, "srun keeps each frame whole");
    if (at == lost && at + 1 < lines.size()) continue;
    auto progress = reader.take(*frame);
    gap = gap || progress.gap;
    if (progress.message) messages.push_back(std::move(*progress.message));
  }
  require(gap == (lost + 1 < lines.size()), "a lost frame is noticed, and no other");
  require(gap || messages.front() == message, "a message arrives as it was sent");
  require(messages.back() == "last", "the one after a loss arrives too");
}

void check_frames(std::string_view input) {
  const auto lines = split(input, '\n');
  check_framing(std::string{lines.front()}, input.size() % 8);
  check_said(decode_runner_config, encode_runner_config, lines.front());
  check_said(decode_order, encode_order, lines.front());
  // A few more digits name 100,000 nodes, and writing those out would take all the time.
  if (const auto nodes = lines.front().size() <= 24 ? expand_hostlist(lines.front()) : std::nullopt)
    for (const auto& node : *nodes)
      require(!node.empty() && node.find('[') == std::string::npos, "a node has a name");

  FrameReader reader;
  for (const auto line : lines)
    if (const auto frame = parse_frame(line))
      if (const auto message = reader.take(*frame).message)
        check_said(decode_report, encode_report, *message);
}

Texts frame_seeds() {
  Texts seeds{"gpu[01-03,07],r[1-2]n[4]", encode_runner_config({.typed = {.flags = {{"gpus", "0"}}}}),
              encode_order({Verb::take_last_snapshot, 7, 1s, ProcessId{19, 8}}), std::string(2100, 'x'),
              "a prolog's line\n@n1 0 + {\"pong\":1,\"clo\n@n1 1 . ck_us\":5}\n"};
  for (const Report& report : std::initializer_list<Report>{
           Greeting{7}, Answer{4, Error{"no", "ask"}, GateEnded{}, NodeOutput{1, "out", "err"}},
           Obstacles{{"busy"}, "f"}, Notice{"text"}, Farewell{"TERM"}, Event{.node = "n1", .body = Hello{}}})
    seeds.push_back(FrameWriter{"n1"}.cut(encode_report(report)));
  return seeds;
}

const Registration frames{[] {
  return Target{
      "frames", check_frames, frame_seeds, {"@", " + ", " . ", "[", "]", "-", ",", "[[[[[[[["}, 500};
}};

}  // namespace
}  // namespace gputare::fuzz
