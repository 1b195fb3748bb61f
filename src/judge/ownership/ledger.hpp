#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "record/model/thresholds.hpp"

namespace gputare {

/// Finds memory that came during a run, and that neither a listed process holds nor one has just given back.
///
/// Only a process list shows such memory, and lists are few. So a sighting lasts, backwards and forwards, for
/// as long as used memory stands level. What only falls is being freed, and does not count.
class Ledger {
 public:
  /// Stands for the size of a process that the driver gave none for.
  static constexpr Bytes any_size = gibibytes(1 << 20);

  /// One read of the process list.
  struct Entry {
    Seconds at{0};
    Bytes used{0};
    Bytes unlisted{0};
    /// The part of `unlisted` that is the listed processes' managed memory.
    Bytes managed{0};
    /// What the processes held that have left the list since the last entry.
    Bytes departed{0};
    /// Some listed process has exited.
    bool lists_the_dead = false;
  };

  struct Unaccounted {
    Bytes amount{0};
    Seconds first{0};
    Seconds last{0};
    /// The memory may just as well belong to a process of the benchmark that no list caught.
    bool may_be_ours = false;
  };

  struct Opening {
    /// Unlisted memory before CMD started.
    Bytes level{0};
    /// The opening level follows an earlier program's memory down as it drains. Once the drain has paused,
    /// the level falls no lower than this.
    Bytes least_level{0};
    /// What a process gives back may stay in use for good, as on Grace.
    bool host_keeps_pages = false;
  };

  using Report = std::function<void(const Unaccounted&)>;

  Ledger(Opening opening, const Thresholds& thresholds, Report report);

  /// Call this for each sample, ahead of `add` for the same sample.
  void note_use(Seconds at, Bytes used);
  void add(const Entry& entry);
  /// Stands in for `add` where a list has a new process, and the driver gives no sizes.
  void add_arrival_without_size();
  /// Reports what is still undecided.
  void close();

 private:
  /// Successive lists with unaccounted memory.
  struct Episode {
    Unaccounted seen;
    /// The least unaccounted memory since it last fell, and the time of that fall.
    Bytes floor{0};
    Seconds floor_since{0};
    bool has_stood = false;
    /// Used memory is still where it was at the last sighting.
    bool is_level = true;
    Bytes least_use_since{0};
    int lists = 0;
  };
  struct Release {
    Seconds at{0};
    Bytes size{0};
    /// The memory was released because a process ended, and not because a living process freed it.
    bool by_exit = false;
  };

  void follow_drain_between_lists(Bytes used);
  void follow_drain(const Entry& entry);
  [[nodiscard]] bool is_multiple(Bytes amount, Bytes size) const;
  [[nodiscard]] bool is_too_level(Bytes excess, Seconds now) const;
  Bytes book_release(const Entry& entry);
  [[nodiscard]] Bytes lately_released(Seconds now) const;
  void sight(const Entry& entry);
  void prolong(Seconds at);
  [[nodiscard]] bool went_to_a_process(const Entry& entry) const;
  [[nodiscard]] bool is_like_a_child(const Unaccounted& found) const;
  [[nodiscard]] bool is_like_an_allocation(const Unaccounted& found) const;
  void settle(Seconds now);

  Opening opening_;
  Bytes least_;
  Bytes spread_;
  Seconds shortest_;
  Report report_;

  std::optional<Entry> last_;
  /// The unlisted memory above the opening level at the last entry, and the part of it that nothing accounts
  /// for.
  Bytes excess_{0};
  Bytes unaccounted_{0};
  std::optional<Bytes> level_;
  /// Since when used memory has been level. It is no earlier than the first sample after the last entry.
  std::optional<Seconds> level_since_;
  /// Neither used memory nor the excess has moved since this time.
  Seconds excess_level_since_{0};
  bool has_just_fallen_ = false;
  /// Unlisted memory has done nothing but fall since CMD's start.
  bool may_be_draining_ = true;
  /// How far used memory has fallen at an even pace since the last entry, and by how much at its last step.
  struct EvenFall {
    Bytes used{0};
    Bytes step{0};
    int steps = 0;
    bool goes_on = false;
  };
  EvenFall even_fall_;

  std::optional<Episode> episode_;
  /// These sightings wait until the next seconds have shown how the benchmark uses memory.
  // These queues are short and mostly empty, and an empty deque would take half a kilobyte for each GPU of a
  // job.
  std::vector<Unaccounted> undecided_;
  std::vector<Release> releases_;
  Bytes ever_released_{0};
  /// A process's memory has been seen to outlast it.
  bool memory_lingers_ = false;
  bool has_listed_the_dead_ = false;
};

}  // namespace gputare
