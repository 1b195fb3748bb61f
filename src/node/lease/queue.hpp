#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "node/lease/ticket_files.hpp"

namespace gputare {

/// What shows that a command was started inside a run.
struct Descent {
  /// GPUTARE_RUN_ID.
  std::optional<std::string> run_id;
  /// This process and its ancestors, since sudo and `env -i` drop the variable, and `start` cannot set it.
  std::vector<ProcessId> lineage;
};

/// One reading of the others' tickets, from the point of view of ours. It is pure.
class Queue {
 public:
  Queue() = default;
  Queue(std::vector<SeenTicket> others, const Ticket& ours, const Descent& descent);

  [[nodiscard]] bool is_around_us(const std::string& run_id) const;
  /// A run around us holds it.
  [[nodiscard]] bool is_lent(const std::string& gpu) const;

  /// The run that holds it, unless that is around us.
  [[nodiscard]] const SeenTicket* holder(const std::string& gpu) const;
  /// The runs that came before us and wait for it, first to last.
  [[nodiscard]] std::vector<const SeenTicket*> ahead(const std::string& gpu) const;
  /// One that came before us wants it, but stands aside.
  [[nodiscard]] bool is_yielded(const std::string& gpu) const;

  [[nodiscard]] std::span<const SeenTicket> others() const { return others_; }

 private:
  [[nodiscard]] bool overlaps(const SeenTicket& other, const std::string& gpu) const;
  [[nodiscard]] bool came_first(const SeenTicket& other, const std::string& gpu) const;

  /// First to last.
  std::vector<SeenTicket> others_;
  std::vector<std::string> around_us_;
  Seconds place_{0};
  std::string run_id_;
  std::vector<Slice> slices_;
};

/// "a gputare run (pid 4100, user ana): bench", printable.
std::string describe(const SeenTicket& seen);

}  // namespace gputare
