#include "commands/load/worker_pool.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/quantity_text.hpp"
#include "record/codec/codec.hpp"
#include "record/model/outcome.hpp"

namespace gputare {
namespace {

constexpr Seconds longest_worker_silence = 5s;
// A runtime's start takes many seconds when all of a large node's GPUs are opened at once.
constexpr int patiences_for_a_runtime = 3;

/// The GPUs that follow `own` in a ring, and then those that get no load.
std::vector<GpuInfo> possible_peers(const OpenLoad& setup, std::size_t own) {
  std::vector<GpuInfo> peers;
  for (std::size_t step = 1; step < setup.gpus.size(); ++step)
    peers.push_back(setup.gpus[(own + step) % setup.gpus.size()]);
  for (const GpuInfo& other : setup.peers)
    if (!other.error && std::ranges::count(setup.gpus, other.uuid, &GpuInfo::uuid) == 0)
      peers.push_back(other);
  return peers;
}

}  // namespace

WorkerPool::~WorkerPool() {
  for (Member& member : members_)
    if (member.worker) member.worker->hang_up();
  for (Member& member : members_)
    if (member.worker) member.worker->dismiss();
}

void WorkerPool::submit(Request request) {
  if (std::holds_alternative<EndLoad>(request.body)) {
    for (Member& member : members_)
      if (member.worker) member.worker->send(EndLoad{});
    for (Request& waiting : requests_) {
      if (auto* const order = std::get_if<ApplyLoad>(&waiting.body)) order->duration = 0s;
    }
  }
  requests_.push_back(std::move(request));
}

std::vector<pollfd> WorkerPool::interests() const {
  std::vector<pollfd> wanted;
  for (const Member& member : members_)
    if (member.worker) wanted.push_back(member.worker->interest());
  return wanted;
}

void WorkerPool::note_exit(int pid, int wait_status) {
  for (Member& member : members_)
    if (member.worker && member.worker->pid() == pid) member.worker->note_exit(wait_status);
}

void WorkerPool::on_tick() {
  const Time now = BootClock::now();
  // A pause of over a second means that this process was stopped, which is not the workers' silence.
  const auto waited = std::min<Seconds>(now - std::exchange(last_tick_, now), 1s);
  for (Member& member : members_) listen(member, waited);
  while (!requests_.empty()) {
    if (!std::exchange(begun_, true)) begin(requests_.front());
    if (std::ranges::any_of(members_, [](const Member& member) { return member.awaited.has_value(); }))
      return;
    const Reply reply{requests_.front().id, std::exchange(first_error_, std::nullopt)};
    requests_.pop_front();
    begun_ = false;
    on_reply_(reply);
  }
}

void WorkerPool::begin(const Request& request) {
  if (const auto* const setup = std::get_if<OpenLoad>(&request.body)) {
    open(*setup);
  } else if (const auto* const order = std::get_if<ApplyLoad>(&request.body)) {
    apply(*order);
  } else if (!std::holds_alternative<EndLoad>(request.body)) {
    first_error_ = Error{"that request is not for a load"};
  }
}

void WorkerPool::open(const OpenLoad& setup) {
  if (!members_.empty()) {
    first_error_ = Error{"the load is open already"};
    return;
  }
  driver_timeout_ = setup.driver_timeout;
  for (std::size_t index = 0; index < setup.gpus.size(); ++index) {
    Member& member = members_.emplace_back(Member{.gpu = setup.gpus[index]});
    auto worker = Peer::start("worker");
    if (!worker) {
      answer_for(member, member.loss = worker.error());
      continue;
    }
    OpenLoad own{.gpus = {member.gpu}};
    if (peers_ == Peers::wanted) own.peers = possible_peers(setup, index);
    member.awaited = member.worker.emplace(std::move(*worker)).send(std::move(own));
  }
}

void WorkerPool::apply(const ApplyLoad& order) {
  const auto is_open = [&](const std::string& uuid) {
    return std::ranges::any_of(members_, [&](const Member& member) { return member.gpu.uuid == uuid; });
  };
  if (!std::ranges::all_of(order.gpus, is_open))
    first_error_ = Error{"the order names a GPU that was not opened"};
  if (order.level.value < 0 || order.level.value > 1 || order.bytes.value_or(Bytes{0}).value < 0)
    first_error_ = Error{"the order's level is not from 0 to 1, or its size is negative"};
  if (first_error_) return;
  for (Member& member : members_) {
    if (std::ranges::count(order.gpus, member.gpu.uuid) == 0) continue;
    const auto refusal = std::ranges::find(member.unsupported, order.kind, &UnsupportedLoad::kind);
    if (!member.worker) {
      answer_for(member, member.loss);
    } else if (refusal != member.unsupported.end()) {
      answer_for(member, {"the load is unsupported: " + refusal->reason});
    } else {
      member.awaited = member.worker->send(order);
    }
  }
}

void WorkerPool::listen(Member& member, Seconds waited) {
  if (!member.worker) return;
  const bool heard = member.worker->drain([&](const Event& event) { take(member, event); });
  member.silence = heard ? 0s : member.silence + waited;
  if (member.awaited && member.worker->take_reply(*member.awaited)) member.awaited.reset();
  if (const auto loss = member.loss.what.empty() ? why_lost(member) : std::nullopt) {
    member.loss = *loss;
    if (member.awaited) answer_for(member, member.loss);
  }
  if (member.loss.what.empty()) return;
  member.worker->dismiss();
  member.worker.reset();
  member.awaited.reset();
}

void WorkerPool::take(Member& member, const Event& event) {
  std::optional<Error> error;
  if (const auto* const opened = std::get_if<LoadOpened>(&event.body)) {
    member.unsupported = opened->unsupported;
    error = opened->error;
    member.loss = error.value_or(Error{});
  } else if (const auto* const applied = std::get_if<LoadApplied>(&event.body)) {
    error = applied->error;
  }
  if (error && !first_error_) first_error_ = failed_to("load " + label(member.gpu), *error).value();
  on_event_(event);
}

std::optional<Error> WorkerPool::why_lost(Member& member) const {
  Peer& worker = *member.worker;
  if (worker.closed()) return worker.explain_loss();
  const bool opening = begun_ && std::holds_alternative<OpenLoad>(requests_.front().body);
  for (const SlowCall& call : worker.slow_calls())
    if (call.age >= driver_timeout_ * (opening ? patiences_for_a_runtime : 1))
      return hung_call_error(call.call, call.age);
  if (member.silence < longest_worker_silence) return std::nullopt;
  return Error{
      fmt::format("gputare's worker (pid {}) has been silent for {}", worker.pid(), to_text(member.silence)),
      "it is stopped, or stuck in the kernel: look for GPU errors in dmesg"};
}

void WorkerPool::answer_for(Member& member, const Error& error) {
  const Time now = BootClock::now();
  Event event{.time = now, .body = LoadOpened{.gpu = member.gpu.uuid, .error = error}};
  if (const auto* const order = std::get_if<ApplyLoad>(&requests_.front().body))
    event.body = LoadApplied{.step = order->step,
                             .gpu = member.gpu.uuid,
                             .kind = order->kind,
                             .level = order->level,
                             .start = now,
                             .end = now,
                             .error = error};
  take(member, event);
}

int serve_loads(Link link) {
  constexpr Seconds heartbeat_interval = 500ms;
  WorkerPool pool{WorkerPool::Peers::wanted, [&](const Event& event) { link.send(encode(event)); },
                  [&](const Reply& reply) { link.send(encode(Message{reply})); }};
  Time next_beat = after(BootClock::now(), heartbeat_interval);
  while (!link.closed()) {
    auto wanted = pool.interests();
    wanted.push_back(link.interest());
    wait_for_any(wanted, next_beat);
    link.flush();
    while (const auto line = link.receive()) {
      auto request = decode_request(*line);
      if (request) {
        pool.submit(std::move(*request));
      } else {
        link.send(encode(Message{Reply{.error = failed_to("read a request", request.error()).value()}}));
      }
    }
    if (!link.closed()) pool.on_tick();
    if (BootClock::now() < next_beat) continue;
    if (link.backlog() == 0) link.send(encode(Message{Heartbeat{}}));
    next_beat = after(BootClock::now(), heartbeat_interval);
  }
  return exit_code::ok;
}

}  // namespace gputare
