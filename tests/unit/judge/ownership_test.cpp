// The ledger, against a model of children that come in turn and whose memory outlasts them.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "judge/ownership/ledger.hpp"

namespace gputare {
namespace {

class ChildrenInTurn {
 public:
  explicit ChildrenInTurn(unsigned seed) : random_(seed) {
    std::vector<double> shares(static_cast<std::size_t>(draw(4, 13)));
    double total = 0;
    for (double& share : shares) total += share = draw(0.1, 1);
    const double seconds = draw(2.6, 4.2);
    for (const double share : shares) {
      const double birth = end_ + draw(0.005, 0.08);
      end_ = birth + seconds * share / total;
      lives_.emplace_back(birth, end_);
    }
    end_ += draw(0, 1) < 0.3 ? draw(0, 0.8) : 0;
  }

  /// Reads the GPU as the agent does: ten samples and two lists a second, and a few lists when memory grows.
  bool raises_an_alarm() {
    bool alarm = false;
    Ledger ledger{{.level = used_at(0), .least_level = mebibytes(64)},
                  {},
                  [&](const Ledger::Unaccounted& found) { alarm = alarm || !found.may_be_ours; }};
    double list_due = 0.45;
    double early_lists_spent_until = 0;
    Bytes used_at_list = used_at(0);
    for (int tick = 1;; ++tick) {
      const double now = std::min(0.1 * tick + draw(0, 0.04), end_ + 0.001);
      const Bytes used = used_at(now);
      ledger.note_use(Seconds{now}, used);
      const bool is_due = now >= list_due || now > end_;
      const bool is_early =
          !is_due && used - used_at_list >= mebibytes(32) && early_lists_spent_until <= now + 4;
      if (is_early) early_lists_spent_until = std::max(early_lists_spent_until, now) + 2;
      if (!is_due && !is_early) continue;
      ledger.add(list_at(now));
      used_at_list = used;
      list_due = 0.1 * tick + 0.45;
      if (now > end_) break;
    }
    ledger.close();
    return alarm;
  }

 private:
  double draw(double least, double most) {
    return least + (most - least) * static_cast<double>(random_()) / 0x1p32;
  }

  [[nodiscard]] Bytes drained(Bytes size, double seconds) const {
    return std::max(size - rate_ * std::max(seconds, 0.0), Bytes{0});
  }

  [[nodiscard]] Bytes used_at(double now) const {
    Bytes used = drained(predecessor_, now);
    for (const auto& [birth, death] : lives_)
      if (now >= birth) used += drained(size_, now - death - teardown_);
    return used;
  }

  Ledger::Entry list_at(double now) {
    Ledger::Entry entry{.at = Seconds{now}, .used = used_at(now), .unlisted = used_at(now)};
    std::set<double> listed;
    for (const auto& [birth, death] : lives_) {
      if (now < birth || now >= death + (lists_the_dead_ ? teardown_ : 0)) continue;
      listed.insert(birth);
      entry.unlisted = entry.unlisted - size_;
      entry.lists_the_dead = entry.lists_the_dead || now >= death;
    }
    for (const double child : listed_) entry.departed += listed.contains(child) ? Bytes{0} : size_;
    listed_ = std::move(listed);
    return entry;
  }

  std::mt19937 random_;
  Bytes size_ = mebibytes(draw(200, 1500));
  Bytes predecessor_ = mebibytes(std::max(0.0, draw(-500, 1000)));
  Bytes rate_ = gibibytes(draw(2, 16));
  double teardown_ = draw(0, 1);
  bool lists_the_dead_ = draw(0, 1) < 0.5;
  std::vector<std::pair<double, double>> lives_;
  double end_ = 0;
  std::set<double> listed_;
};

TEST(Ledger, TakesNoChildThatNoListCaughtForATenant) {
  std::vector<unsigned> alarms;
  for (unsigned seed = 0; seed < 3000; ++seed)
    if (ChildrenInTurn{seed}.raises_an_alarm()) alarms.push_back(seed);
  EXPECT_EQ(alarms, std::vector<unsigned>{});
}

}  // namespace
}  // namespace gputare
