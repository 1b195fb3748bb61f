#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// srun merges the output of all tasks, and keeps a line whole only up to 1,024 bytes. So a node runner cuts
// each message into frames, one a line:
//
//   @NODE SEQUENCE + PART      more parts follow
//   @NODE SEQUENCE . PART      the message ends
//
// Each node counts its frames from 0.

namespace gputare {

constexpr std::size_t longest_frame = 1000;

struct Frame {
  std::string_view node;
  std::uint64_t sequence = 0;
  bool more = false;
  std::string_view part;
};

/// Nothing for another line, such as a site's TaskProlog prints.
std::optional<Frame> parse_frame(std::string_view line);

class FrameWriter {
 public:
  explicit FrameWriter(std::string node) : node_(std::move(node)) {}

  /// The lines of a message, which must hold no newline.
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
