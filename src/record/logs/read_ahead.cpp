#include "record/logs/read_ahead.hpp"

#include <array>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace gputare::logs {
namespace {

/// The event was written on another core, and would otherwise come over one cache miss at a time.
void prefetch(const Event& event) {
  constexpr std::size_t cache_line = 64;
  for (std::size_t at = 0; at < sizeof event; at += cache_line)
    __builtin_prefetch(reinterpret_cast<const char*>(&event) + at);
}

/// A ring of batches between one writer and one reader. Their events are used again, so a sample needs no
/// allocation.
class EventRing {
 public:
  void write(const Event& event) {
    Batch& batch = batches_.at(written_ % batches_.size());
    batch.events[batch.size++] = event;
    if (batch.size == batch.events.size()) hand_over(false);
  }

  void close() { hand_over(true); }

  /// Returns once the writer has closed it.
  void read_all(const OnEvent& visit) {
    while (Batch* const batch = await_batch()) {
      for (std::size_t at = 0; at < batch->size; ++at) {
        if (at + 1 < batch->size) prefetch(batch->events[at + 1]);
        visit(batch->events[at]);
      }
      batch->size = 0;
      const std::scoped_lock lock{mutex_};
      if (written_ - ++read_ == batches_.size() / 2) changed_.notify_one();
    }
  }

 private:
  struct Batch {
    std::vector<Event> events = std::vector<Event>(256);
    std::size_t size = 0;
  };

  // Waking a thread costs as much as many rows, so one that sleeps is left until half of the ring is its own.
  void hand_over(bool is_last) {
    std::unique_lock lock{mutex_};
    is_closed_ = is_last;
    if (++written_ - read_ == batches_.size() / 2 || is_last) changed_.notify_one();
    if (!is_last) changed_.wait(lock, [&] { return written_ - read_ < batches_.size(); });
  }

  Batch* await_batch() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return read_ < written_ || is_closed_; });
    return read_ < written_ ? &batches_.at(read_ % batches_.size()) : nullptr;
  }

  std::array<Batch, 8> batches_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t written_ = 0;
  std::size_t read_ = 0;
  bool is_closed_ = false;
};

}  // namespace

Result<> read_ahead(const EventSource& source, const OnEvent& visit) {
  EventRing ring;
  Result<> read;
  std::thread reader;
  try {
    reader = std::thread{[&] {
      read = source([&](const Event& event) { ring.write(event); });
      ring.close();
    }};
  } catch (const std::system_error&) {
    // A limit on processes counts threads too.
    return source(visit);
  }
  ring.read_all(visit);
  reader.join();
  return read;
}

}  // namespace gputare::logs
