#include "session/client/subscription.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace gputare::subscription_test {
namespace {

/// The subscribers a, b and c, which note their calls. When b is called, it first does `action`.
struct Scene {
  using Action = void (*)(Scene&);

  explicit Scene(Action action = nullptr)
      : a(add('a')),
        b(list.add([this, action] {
          if (action != nullptr) action(*this);
          calls += 'b';
        })),
        c(add('c')) {}

  Subscription add(char name) {
    return list.add([this, name] { calls += name; });
  }

  std::string dispatch() {
    list.notify();
    return std::exchange(calls, {});
  }

  std::string calls;
  Subscribers<void()> list;
  Subscription a;
  Subscription b;
  Subscription c;
  Subscription spare;
};

TEST(Subscription, LastsExactlyAsLongAsItsHandle) {
  const struct {
    const char* when;
    Scene::Action change;
    const char* want;
  } cases[] = {
      {"every handle lives", [](Scene& /*scene*/) {}, "abc"},
      {"one is ended", [](Scene& scene) { scene.b.end(); }, "ac"},
      {"one is destroyed", [](Scene& scene) { const Subscription brief = scene.add('d'); }, "abc"},
      {"one is moved", [](Scene& scene) { scene.spare = std::move(scene.a); }, "abc"},
      {"one is moved and ended", [](Scene& scene) { (scene.spare = std::move(scene.a)).end(); }, "bc"},
      {"one is replaced", [](Scene& scene) { scene.a = scene.add('d'); }, "bcd"},
      {"the callback is empty", [](Scene& scene) { scene.spare = scene.list.add(nullptr); }, "abc"},
  };
  for (const auto& [when, change, want] : cases) {
    Scene scene;
    change(scene);
    EXPECT_EQ(scene.dispatch(), want) << "when " << when;
  }
}

TEST(Subscription, MayBeMadeAndEndedDuringADispatch) {
  const struct {
    const char* when;
    Scene::Action action;
    const char* first;
    const char* second;
  } cases[] = {
      {"b ends an earlier one", [](Scene& scene) { scene.a.end(); }, "abc", "bc"},
      {"b ends a later one", [](Scene& scene) { scene.c.end(); }, "ab", "ab"},
      {"b ends itself", [](Scene& scene) { scene.b.end(); }, "abc", "ac"},
      {"b replaces itself", [](Scene& scene) { scene.b = scene.add('d'); }, "abc", "acd"},
      {"b ends itself and dispatches again",
       [](Scene& scene) {
         scene.b.end();
         scene.list.notify();
       },
       "aacbc", "ac"},
  };
  for (const auto& [when, action, first, second] : cases) {
    Scene scene{action};
    EXPECT_EQ(scene.dispatch(), first) << "when " << when;
    EXPECT_EQ(scene.dispatch(), second) << "when " << when;
  }
}

TEST(Subscription, MayOutliveItsListAndThenKeepsNothingAlive) {
  const auto captured = std::make_shared<int>();
  std::optional<Subscribers<void()>> list{std::in_place};
  const Subscription subscription = list->add([captured] {});
  EXPECT_EQ(captured.use_count(), 2);
  list.reset();
  EXPECT_EQ(captured.use_count(), 1);
}

}  // namespace
}  // namespace gputare::subscription_test
