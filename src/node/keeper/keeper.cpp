#include "node/keeper/keeper.hpp"

#include "base/os/helper_process.hpp"
#include "base/os/signals.hpp"
#include "node/keeper/minder.hpp"
#include "node/keeper/routes.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

class Keeper {
 public:
  explicit Keeper(Link link) : link_(std::move(link)) {}

  [[noreturn]] void serve() {
    for (bool supervisor_died = false; !supervisor_died && !link_.closed() && !signals_.take();) {
      std::array wanted{link_.interest(), signals_.interest(),
                        routes_ ? routes_->interest() : pollfd{.fd = -1},
                        pollfd{.fd = supervisor_.get(), .events = POLLIN}};
      wait_for_any(wanted, Time::max());
      // A stopped or stuck agent would never hang up for the supervisor.
      supervisor_died = wanted.back().revents != 0;
      link_.flush();
      if (routes_ && routes_->notice_lost_daemon())
        post(Trouble{.message = "gputare daemon, which held the settings, has gone"});
      while (const auto line = link_.receive())
        if (const auto request = decode_request(*line)) answer(*request);
    }
    const bool restored = !routes_ || routes_->release();
    ::_exit(restored ? 0 : 1);  // An abandoned thread may be inside the driver, so nothing is torn down.
  }

 private:
  void post(Event::Body body) {
    link_.send(encode(Event{.time = BootClock::now(), .body = std::move(body)}));
  }

  void answer(const Request& request) {
    if (const auto* const orders = std::get_if<Mind>(&request.body); orders != nullptr && !routes_) {
      mind_lock(*orders, signals_);
      ::_exit(0);
    }
    const Result<> done = routes_ || std::holds_alternative<Open>(request.body)
                              ? std::visit([&](const auto& body) { return handle(body); }, request.body)
                              : fail("the keeper has not been opened");
    link_.send(encode(Message{Reply{request.id, error_of(done)}}));
  }

  Result<> handle(const Open& setup) {
    if (routes_) return fail("the keeper is open already");
    supervisor_ = open_process(setup.supervisor_pid);
    routes_.emplace(setup);
    return {};
  }

  Result<> handle(const Lock& request) {
    return routes_->lock(request).map([&](const Locked& locked) { post(locked); });
  }

  Result<> handle(const Release& /*request*/) {
    post(Released{error_of(routes_->release())});
    return {};
  }

  Result<> handle(const Recover& request) { return routes_->recover(request); }
  static Result<> handle(const auto& /*request*/) { return fail("that request is for an agent"); }

  SignalQueue signals_{keepers_ending_signals};
  Link link_;
  UniqueFd supervisor_;
  std::optional<Routes> routes_;
};

}  // namespace

void serve_as_keeper(Link link) { Keeper{std::move(link)}.serve(); }

}  // namespace gputare
