#include "keeper/keeper.hpp"

#include <array>
#include <tuple>

#include "keeper/changes.hpp"
#include "os/helper_process.hpp"
#include "os/signals.hpp"
#include "record/codec.hpp"

namespace gputare {
namespace {

// Blocked from the start, so that a second TERM cannot cut the restore short.
constexpr std::array ending_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

class Keeper {
 public:
  explicit Keeper(Link link) : link_(std::move(link)) {}

  [[noreturn]] void serve() {
    for (bool lead_died = false; !lead_died && !link_.closed() && !signals_.take();) {
      std::array wanted{link_.interest(), signals_.interest(), pollfd{.fd = lead_.get(), .events = POLLIN}};
      wait_for_any(wanted, Time::max());
      // A stopped or stuck agent would never hang up for the lead.
      lead_died = wanted.back().revents != 0;
      link_.flush();
      while (const auto line = link_.receive())
        if (const auto request = decode_request(*line)) answer(*request);
    }
    const bool restored = !changes_ || changes_->restore();
    ::_exit(restored ? 0 : 1);  // An abandoned thread may be inside the driver, so nothing is torn down.
  }

 private:
  void answer(const Request& request) {
    const Result<> done = changes_ || std::holds_alternative<Open>(request.body)
                              ? std::visit([&](const auto& body) { return handle(body); }, request.body)
                              : fail("the keeper has not been opened");
    link_.send(encode(Message{Reply{request.id, error_of(done)}}));
  }

  Result<> handle(const Open& setup) {
    if (changes_) return fail("the keeper is open already");
    lead_ = open_process(setup.lead_pid);
    changes_.emplace(setup);
    return {};
  }

  Result<> handle(const Lock& request) {
    auto locked = changes_->lock(request);
    if (locked) {
      link_.send(encode(Event{.time = BootClock::now(), .body = std::move(*locked)}));
      return {};
    }
    // All GPUs or none. The release that follows reports what this could not undo.
    std::ignore = changes_->restore();
    return fail(locked.error());
  }

  Result<> handle(const Release& /*request*/) {
    link_.send(encode(Event{.time = BootClock::now(), .body = Released{error_of(changes_->restore())}}));
    return {};
  }

  Result<> handle(const Recover& request) { return changes_->recover(request.gpus); }
  static Result<> handle(const auto& /*request*/) { return fail("that request is for an agent"); }

  SignalQueue signals_{ending_signals};
  Link link_;
  UniqueFd lead_;
  std::optional<Changes> changes_;
};

}  // namespace

void serve_as_keeper(Link link) { Keeper{std::move(link)}.serve(); }

}  // namespace gputare
