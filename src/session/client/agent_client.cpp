#include "session/client/agent_client.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/os/user.hpp"
#include "base/quantity_text.hpp"
#include "output/console.hpp"
#include "record/codec/privacy.hpp"

namespace gputare {
namespace {

constexpr Seconds longest_silence = 5s;

}  // namespace

AgentClient::AgentClient(const Options& options, NodeState& node)
    : options_(options), node_(node), uid_(benchmark_uid()) {}

Result<> AgentClient::start() {
  dismiss();
  loss_.reset();
  silence_ = start_time_ = 0s;
  return Peer::start("agent").map([&](Peer&& agent) { agent_ = std::move(agent); });
}

void AgentClient::dismiss() {
  // An agent that profiles may have a DCGM engine to stop.
  if (agent_) agent_->dismiss(options_.profiling ? options_.driver_timeout : 0s);
  agent_.reset();
}

std::optional<int> AgentClient::abandon(Seconds patience) {
  auto agent = std::exchange(agent_, std::nullopt);
  if (!agent || agent->end_within(patience)) return std::nullopt;
  return agent->pid();
}

void AgentClient::receive(Seconds waited) {
  if (!agent_) return;
  const bool heard = agent_->drain([this](const Event& event) { dispatch(event); });
  // A start that the agent has given up on goes on showing in its heartbeats.
  start_time_ = std::max(start_time_, std::min(time_in_start().value_or(0s), options_.driver_start_timeout));
  silence_ = heard ? 0s : silence_ + waited;

  if (loss_) return;
  if (agent_->closed()) {
    loss_ = agent_->explain_loss();
  } else if (silence_ >= longest_silence) {
    loss_ = Error{
        fmt::format("gputare's agent (pid {}) has been silent for {}", agent_->pid(), to_text(silence_)),
        silent_agent_advice};
  }
}

void AgentClient::dispatch(const Event& received) {
  std::optional<Event> censored;
  if (!shows_all_arguments_ && std::holds_alternative<ProcessesListed>(received.body))
    hide_others_arguments(std::get<ProcessesListed>(censored.emplace(received).body), uid_);
  const Event& event = censored ? *censored : received;
  const GpuState* const sampled = node_.observe(event);
  subscribers_.notify(event, sampled);
}

void AgentClient::note_exit(int pid, int wait_status) {
  if (agent_ && pid == agent_->pid()) agent_->note_exit(wait_status);
}

std::span<const SlowCall> AgentClient::slow_calls() const {
  if (!agent_) return {};
  return agent_->slow_calls();
}

std::optional<Error> AgentClient::hung_call(const std::vector<std::string>& gpus, Seconds age) const {
  const SlowCall* oldest = nullptr;
  for (const auto& call : slow_calls())
    if (call.age >= (oldest != nullptr ? oldest->age : age) && std::ranges::count(gpus, call.gpu) > 0)
      oldest = &call;
  if (oldest == nullptr) return std::nullopt;
  const auto gpu = std::ranges::find(node_.hello().gpus, oldest->gpu, &GpuInfo::uuid);
  return hung_call_error(fmt::format("{} on {}", oldest->call, label(*gpu)), oldest->age);
}

std::optional<Seconds> AgentClient::time_in_start() const {
  const auto calls = slow_calls();
  const auto start = std::ranges::find(calls, driver_start_call, &SlowCall::call);
  return start == calls.end() ? std::nullopt : std::optional{start->age};
}

Seconds time_listened(Time start, Time now) { return std::min<Seconds>(now - start, 1s); }

Error unfinished_start(Seconds age) {
  return {fmt::format("NVIDIA's driver is still starting: {} has not returned after {}", driver_start_call,
                      to_text(age)),
          fmt::format("{}, or allow up to 4 s more for each GPU", persistence_advice)};
}

Error finished_slow_start(Seconds duration) {
  return {fmt::format("NVIDIA's driver took {:.0f} s to start", duration.count()), persistence_advice};
}

void StartNotice::note(Seconds age) {
  if (age < slow_start || std::exchange(told_, true)) return;
  print_message(
      "gputare: waiting for NVIDIA's driver to start, which takes up to 4 s for each GPU without persistence "
      "mode\n");
}

}  // namespace gputare
