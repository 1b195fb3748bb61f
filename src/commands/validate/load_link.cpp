#include "commands/validate/load_link.hpp"

#include <sys/wait.h>

#include <cstdlib>
#include <utility>

#include "base/text.hpp"

namespace gputare::validate {
namespace {

// The load reports its own workers' hangs well before this.
constexpr int patiences_for_a_request = 12;
constexpr Seconds time_to_finish_kernels = 5s;

/// Returns the changes that undo these.
std::vector<VariableChange> change_variables(const std::vector<VariableChange>& changes) {
  std::vector<VariableChange> undo;
  for (const auto& [name, value] : changes) {
    undo.insert(undo.begin(), {name, environment_variable(name.c_str())});
    value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }
  return undo;
}

}  // namespace

Result<int> LoadLink::start(std::vector<GpuInfo> gpus, const std::vector<VariableChange>& environment) {
  // A helper process inherits this environment, and the load needs that of a benchmark's command: the run's
  // id, and which GPUs are visible.
  const auto undo = change_variables(environment);
  auto peer = Peer::start("load --serve");
  change_variables(undo);
  if (!peer) return fail(peer.error());
  peer_ = std::move(*peer);
  descriptors_ = supervisor_.also_wait_for([this] { return std::vector{peer_->interest()}; });
  children_ = supervisor_.on_child([this](int pid, int status) {
    if (pid == peer_->pid() && !WIFCONTINUED(status)) peer_->note_exit(status);
  });
  // No other GPU is named as a peer: it is not leased, and somebody may be measuring on it.
  await(OpenLoad{.gpus = std::move(gpus), .driver_timeout = patience_}, 0s);
  return peer_->pid();
}

void LoadLink::await(Request::Body request, Seconds length) {
  awaited_ = peer_->send(std::move(request));
  was_cut_short_ = heard_event_ = false;
  deadline_ = after(BootClock::now(), length + patience_ * patiences_for_a_request);
}

void LoadLink::apply(const ApplyLoad& order) { await(order, order.duration.value_or(0s)); }

void LoadLink::cut_short() {
  if (awaited_ && !std::exchange(was_cut_short_, true)) peer_->send(EndLoad{});
}

Result<> LoadLink::drain(const EventSink& sink) {
  if (!peer_) return {};
  peer_->drain([&](const Event& event) {
    heard_event_ = true;
    sink(event);
  });
  if (const auto reply = awaited_ ? peer_->take_reply(*awaited_) : std::nullopt) {
    awaited_.reset();
    // If there were events, they say which GPU the error concerns, and the other GPUs go on.
    if (reply->error && !heard_event_) return reply->result();
  }
  if (peer_->closed()) return fail(peer_->explain_loss());
  if (BootClock::now() >= deadline())
    return fail("gputare's load does not answer", "look for GPU errors in dmesg");
  return {};
}

void LoadLink::end() {
  if (!peer_) return;
  descriptors_.end();
  children_.end();
  peer_->dismiss(time_to_finish_kernels);
  peer_.reset();
  awaited_.reset();
}

}  // namespace gputare::validate
