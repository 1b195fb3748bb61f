#include "node/agent/sampler.hpp"

#include <thread>

namespace gputare {

void Sampler::watch(Orders orders) {
  {
    const std::lock_guard lock{mutex_};
    new_orders_ = std::move(orders);
    watching_ = true;
  }
  wake();
}

void Sampler::profile(Profile wanted, std::function<void()> on_done) {
  {
    const std::lock_guard lock{mutex_};
    new_profile_.emplace(std::move(wanted), std::move(on_done));
  }
  wake();
}

void Sampler::examine(std::function<void()> on_done) {
  {
    const std::lock_guard lock{mutex_};
    if (!examiners_) examiners_.emplace();
    if (on_done) examiners_->push_back(std::move(on_done));
  }
  wake();
}

void Sampler::wake() {
  changed_.ring();
  if (!std::exchange(has_thread_, true)) std::thread{[this] { serve(); }}.detach();
}

void Sampler::pause() {
  const std::lock_guard lock{mutex_};
  watching_ = false;
}

std::unique_lock<std::mutex> Sampler::await_work() {
  while (true) {
    std::unique_lock lock{mutex_};
    const Seconds until_tick = reader_.next_tick() - BootClock::now();
    if (new_profile_ || examiners_ || (watching_ && (new_orders_ || until_tick <= 0s))) return lock;
    const bool ticks = watching_;
    lock.unlock();
    ticks ? changed_.wait_for(until_tick) : changed_.wait();
  }
}

void Sampler::serve() {
  slot_.attach_this_thread();
  while (true) {
    auto lock = await_work();
    if (const auto profile = std::exchange(new_profile_, std::nullopt)) {
      lock.unlock();
      reader_.profile(profile->first);
      profile->second();
      continue;
    }
    // A watch's first look goes first, so that a hung examination does not take it along.
    if (examiners_ && (!new_orders_ || !watching_)) {
      const auto examiners = *std::exchange(examiners_, std::nullopt);
      lock.unlock();
      reader_.examine();
      for (const auto& on_done : examiners) on_done();
      continue;
    }
    const auto orders = std::exchange(new_orders_, std::nullopt);
    lock.unlock();

    if (orders) reader_.restart(orders->cadence);
    reader_.tick();
    if (orders && orders->on_first_look) orders->on_first_look();
  }
}

}  // namespace gputare
