// What a container and `gputare daemon` say to each other, and what the daemon lets through either way.

#include <algorithm>

#include "fuzz/target.hpp"
#include "node/keeper/screening.hpp"
#include "node/lease/lease.hpp"
#include "record/codec/codec.hpp"

namespace gputare::fuzz {
namespace {

const QueueGuest& test_guest() {
  static const QueueGuest guest{.process = {7, 4100}, .uid = 4321, .gpus = {"GPU-a", "GPU-b"}};
  return guest;
}

bool is_the_guests(const std::string& gpu) { return std::ranges::count(test_guest().gpus, gpu) > 0; }

template <class T>
bool reads_back(const T& message, Result<T> (*decode)(std::string_view)) {
  const auto written = encode(message);
  const auto again = decode(written);
  return again && encode(*again) == written && written.find('\n') == std::string::npos;
}

void check_queue_call(const QueueCall& call) {
  require(reads_back(call, decode_queue_call), "a call reads back as it was written");
  const auto own = test_guest().own_among(call.gpus);
  require(own.size() <= 2 && std::ranges::all_of(own, is_the_guests), "a guest leases only its own GPUs");
  if (!call.ticket) return;
  const Ticket ticket = vet_ticket(*call.ticket, test_guest());
  require(ticket.pid == 4100 && ticket.root == test_guest().process, "its ticket names its own process");
  require(std::ranges::all_of(ticket.gpus, is_the_guests) && ticket.slices.empty(), "and its own GPUs");
  require(!ticket.sibling_group && !ticket.verdict, "it cannot pass for a task of a Slurm step");
  require(decode_ticket(encode(ticket)).has_value(), "the node can read the ticket");
  require_printable(ticket.command);
  if (!ticket.so_far) return;
  require(std::ranges::all_of(ticket.so_far->gpus, is_the_guests), "its verdict blames only its own GPUs");
  for (const std::string& rule : ticket.so_far->rules) require_printable(rule);
}

// Any user can write a ticket or a journal entry, so here the news stands for what is in the state folder.
void check_queue_news(const QueueNews& node) {
  require(reads_back(node, decode_queue_news), "news reads back as it was written");
  std::vector<SeenTicket> tickets;
  tickets.reserve(node.tickets.size());
  for (const Ticket& ticket : node.tickets) tickets.push_back({ticket, "ana", 1000});
  const QueueNews told = QueueScreen{test_guest()}.news(tickets, node.locks, {"known"});
  require(reads_back(told, decode_queue_news), "the guest can read what it is told");
  const auto gives_nothing_away = [](const std::string& id) {
    return id == "known" || id.starts_with("outside-");
  };
  for (const Ticket& ticket : told.tickets) {
    require(std::ranges::all_of(ticket.gpus, is_the_guests), "a ticket names no other GPU");
    require(ticket.pid == 0 && ticket.root == ProcessId{} && ticket.command.empty() &&
                !ticket.sibling_group && ticket.relies_on.empty() && gives_nothing_away(ticket.run_id),
            "nor who it is");
    require_printable(describe(SeenTicket{ticket}));
  }
  for (const SeenLock& lock : told.locks) {
    require(is_the_guests(lock.gpu), "no lock is on another GPU");
    require(lock.pid == 0 && !lock.job_id && gives_nothing_away(lock.run_id), "a lock names no run or job");
    require(lock.uid == test_guest().uid || (lock.uid == SeenLock::anonymous_uid && lock.user.empty()),
            "nor another user");
  }
}

void check_host_list(const HostList& list) {
  require(reads_back(list, decode_host_list), "a list reads back as it was written");
  const PidDisguise disguise{0x9e3779b97f4a7c15U * (list.processes.size() + 1)};
  for (const GpuProcess& process : list.processes) {
    require_printable(describe(process));
    const GpuProcess told = as_anonymous(process, disguise);
    require(told.anonymous && told.driver_pid > 1 << 22, "a stranger's number is no process's PID");
    require(told.driver_pid != disguise(process.driver_pid ^ 1), "nor that of its neighbour");
    require(told.memory == process.memory, "its memory is told");
    require(
        !told.facts || *told.facts == ProcessFacts{.id = {process.facts->id.start_ticks, told.driver_pid}},
        "and of /proc, only its start");
    require(!as_insider(process, 2).facts, "the client looks its own processes up itself");
  }
}

void check_host_view(std::string_view line) {
  if (const auto call = decode_queue_call(line)) check_queue_call(*call);
  if (const auto news = decode_queue_news(line)) check_queue_news(*news);
  const auto list = decode_host_list(line);
  list ? check_host_list(*list) : require_printable(list.error().what);
}

Texts host_view_seeds() {
  const Ticket ticket{.run_id = "r1",
                      .pid = 9,
                      .command = "bench",
                      .root = {5, 9},
                      .place = 3s,
                      .stage = Stage::running,
                      .gpus = {"GPU-a", "GPU-c"},
                      .slices = {{"GPU-a", "MIG-1"}},
                      .longest_idle = 1h,
                      .sibling_group = "7.0",
                      .verdict = Verdict::clean};
  const SeenLock jobs{.gpu = "GPU-a",
                      .until = Until::job_ends,
                      .uid = 1000,
                      .user = "ana",
                      .run_id = "r2",
                      .job_id = "7",
                      .settings = {.clock = Megahertz{1410}}};
  const SeenLock own{
      .gpu = "GPU-b", .until = Until::restore, .uid = 4321, .user = "guest", .run_id = "known"};
  const GpuProcess process{.driver_pid = 77,
                           .compute = true,
                           .memory = gibibytes(1),
                           .lookup = Lookup::found,
                           .facts = ProcessFacts{.id = {5, 77},
                                                 .name = "python",
                                                 .command = "python train.py",
                                                 .uid = 1000,
                                                 .run_id = "r3",
                                                 .ancestors = {{{1, 1}, "init"}},
                                                 .container = Container{.id = "abc", .pod = "train"}}};
  return {encode(QueueCall{.step = QueueStep::survey, .ticket = ticket, .known_runs = {"r1"}}),
          encode(QueueCall{.step = QueueStep::take, .gpus = {"GPU-a", "GPU-c"}}),
          encode(QueueNews{true, {ticket}, {jobs, own, {.gpu = "GPU-c"}}, "GPU-a", HoldEnd::idle}),
          encode(HostList{Count{2}, {process, as_anonymous(process, PidDisguise{1})}, mebibytes(64)}),
          encode(HostList{Missing::device_lost})};
}

const Registration host_view{[] {
  return Target{"host_view",
                check_host_view,
                host_view_seeds,
                {"publish", "let-go", "want", "standing-aside", "GPU-b", "4321", "run-ends", "../"},
                500};
}};

}  // namespace
}  // namespace gputare::fuzz
