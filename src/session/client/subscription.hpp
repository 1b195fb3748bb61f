#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace gputare {

/// Keeps a callback subscribed until this handle is destroyed, ended or assigned to. As a class member it
/// belongs after the members that its callback uses, so that it is destroyed before them.
class [[nodiscard]] Subscription {
 public:
  Subscription() = default;
  ~Subscription() = default;
  Subscription(Subscription&&) noexcept = default;
  Subscription& operator=(Subscription&&) noexcept = default;
  Subscription(const Subscription&) = delete;
  Subscription& operator=(const Subscription&) = delete;

  void end() { token_.reset(); }

 private:
  template <class Signature>
  friend class Subscribers;

  explicit Subscription(std::shared_ptr<void> token) : token_(std::move(token)) {}

  std::shared_ptr<void> token_;
};

/// The callbacks for one kind of event, for use on one thread. A `Subscription` may outlive its list.
///
/// A callback may subscribe and end subscriptions, including its own. An ended callback is never called
/// again, and a new callback is first called by the next dispatch.
template <class Signature>
class Subscribers {
 public:
  using Callback = std::function<Signature>;

  /// An empty callback is not subscribed.
  Subscription add(Callback callback) {
    if (!callback) return {};
    std::erase_if(entries_, [](const Entry& entry) { return entry.token.expired(); });
    auto token = std::make_shared<char>();
    entries_.push_back({token, std::make_shared<Callback>(std::move(callback))});
    return Subscription{std::move(token)};
  }

  /// Passes each callback to `visit`, oldest first.
  void for_each(const auto& visit) const {
    const std::vector<Entry> entries = entries_;  // A callback may change the list.
    for (const Entry& entry : entries)
      if (!entry.token.expired()) visit(*entry.callback);
  }

  void notify(const auto&... arguments) const {
    for_each([&](const Callback& callback) { callback(arguments...); });
  }

 private:
  struct Entry {
    std::weak_ptr<void> token;
    std::shared_ptr<Callback> callback;
  };

  std::vector<Entry> entries_;
};

}  // namespace gputare
