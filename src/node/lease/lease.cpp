#include "node/lease/lease.hpp"

#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "base/os/files.hpp"
#include "base/text.hpp"
#include "node/lease/lease_files.hpp"

namespace gputare {

Queue::Queue(std::vector<SeenTicket> others, const Ticket& ours, const Descent& descent)
    : others_(std::move(others)), place_(ours.place), run_id_(ours.run_id), slices_(ours.slices) {
  std::ranges::sort(others_, {},
                    [](const SeenTicket& seen) { return std::tie(seen.ticket.place, seen.ticket.run_id); });
  for (const SeenTicket& seen : others_) {
    const Ticket& other = seen.ticket;
    if (!other.holds()) continue;
    const bool is_ancestor = std::ranges::count(descent.lineage, other.root) > 0;
    if (is_ancestor || other.run_id == descent.run_id) around_us_.push_back(other.run_id);
  }
}

bool Queue::overlaps(const SeenTicket& other, const std::string& gpu) const {
  const Ticket& theirs = other.ticket;
  if (std::ranges::count(theirs.gpus, gpu) == 0) return false;
  const auto is_whole = [&](const std::vector<Slice>& slices) {
    return std::ranges::count(slices, gpu, &Slice::gpu) == 0;
  };
  return is_whole(slices_) || is_whole(theirs.slices) || std::ranges::any_of(slices_, [&](const Slice& ours) {
           return ours.gpu == gpu && std::ranges::count(theirs.slices, ours) > 0;
         });
}

bool Queue::is_around_us(const std::string& run_id) const {
  return std::ranges::count(around_us_, run_id) > 0;
}

bool Queue::is_lent(const std::string& gpu) const {
  return std::ranges::any_of(others_, [&](const SeenTicket& other) {
    return overlaps(other, gpu) && is_around_us(other.ticket.run_id);
  });
}

const SeenTicket* Queue::holder(const std::string& gpu) const {
  if (is_lent(gpu)) return nullptr;
  const auto found = std::ranges::find_if(
      others_, [&](const SeenTicket& other) { return other.ticket.holds() && overlaps(other, gpu); });
  return found == others_.end() ? nullptr : &*found;
}

bool Queue::came_first(const SeenTicket& other, const std::string& gpu) const {
  // A nested run goes first, since a waiter may be waiting for the enclosing run, which waits for the nested
  // one.
  return around_us_.empty() && !other.asleep && overlaps(other, gpu) &&
         std::tie(other.ticket.place, other.ticket.run_id) < std::tie(place_, run_id_);
}

std::vector<const SeenTicket*> Queue::ahead(const std::string& gpu) const {
  std::vector<const SeenTicket*> waiters;
  for (const auto& other : others_)
    if (other.ticket.stage == Stage::waiting && came_first(other, gpu)) waiters.push_back(&other);
  return waiters;
}

bool Queue::is_yielded(const std::string& gpu) const {
  return std::ranges::any_of(others_, [&](const SeenTicket& other) {
    return other.ticket.stage == Stage::standing_aside && came_first(other, gpu);
  });
}

std::string describe(const SeenTicket& seen) {
  const auto& ticket = seen.ticket;
  if (ticket.pid == 0) return "a gputare command outside this container";
  return printable(ticket.brief ? fmt::format("{} (pid {}, user {})", ticket.command, ticket.pid, seen.user)
                                : fmt::format("a gputare run (pid {}, user {}): {}", ticket.pid, seen.user,
                                              ticket.command));
}

Lease::Lease(const Path& state_dir, Ticket ticket, Descent descent)
    : folder_(leases_folder(state_dir)),
      ticket_(std::move(ticket)),
      descent_(std::move(descent)),
      reader_(folder_, ticket_.run_id) {
  if (ticket_.run_id.empty()) return;
  make_shared_folder(state_dir);
  make_shared_folder(folder_);
  auto own = OwnTicket::create(folder_, ticket_.run_id);
  own ? void(own_ = std::move(*own)) : note_failure(folder_, own.error());
}

void Lease::publish() {
  if (own_) own_->publish(ticket_);
  if (node_) node_->tell({.step = QueueStep::publish, .ticket = ticket_for_node()});
}

// An onlooker's place is behind every time that can be written.
Ticket Lease::ticket_for_node() const {
  return ticket_.run_id.empty() || shares_nodes_queue_ ? Ticket{} : ticket_;
}

void Lease::give_ticket_to(unsigned uid) const {
  if (own_) own_->give_to(uid);
}

void Lease::share(std::optional<SoFar> so_far) {
  ticket_.so_far = std::move(so_far);
  if (own_) own_->amend(ticket_);
  if (node_) node_->tell({.step = QueueStep::share, .ticket = ticket_for_node()});
}

void Lease::refresh() {
  if (own_) own_->publish(ticket_);
  auto tickets = reader_.read();
  if (node_) add_nodes_tickets(tickets);
  queue_ = {std::move(tickets), ticket_, descent_};
}

// The other commands in this container are in both queues, and their own tickets tell more.
void Lease::add_nodes_tickets(std::vector<SeenTicket>& tickets) {
  QueueCall call{.step = QueueStep::survey, .ticket = ticket_for_node()};
  for (const SeenTicket& seen : tickets) call.known_runs.push_back(seen.ticket.run_id);
  const auto local_runs = call.known_runs;
  call.known_runs.push_back(ticket_.run_id);
  if (descent_.run_id) call.known_runs.push_back(*descent_.run_id);
  QueueNews news = node_->ask(call);
  for (Ticket& ticket : news.tickets)
    if (!shares_nodes_queue_ && std::ranges::count(local_runs, ticket.run_id) == 0)
      tickets.push_back({std::move(ticket)});
  remote_locks_ = std::move(news.locks);
}

void Lease::let_go() {
  files_.clear();
  if (node_) node_->tell({.step = QueueStep::let_go});
}

std::optional<Error> Lease::failure() const {
  if (!node_) return failure_;
  if (!node_->is_lost()) return std::nullopt;
  return Error{
      "gputare daemon has gone or does not answer, so runs outside this container do not queue behind this "
      "one",
      "run again once the daemon is back"};
}

tl::expected<void, std::string> Lease::take(std::vector<std::string> gpus) {
  let_go();
  std::ranges::sort(gpus);
  std::erase_if(gpus, [&](const std::string& gpu) { return ticket_.run_id.empty() || queue_.is_lent(gpu); });
  for (const auto& gpu : gpus) {
    bool whole = true;
    bool taken = true;
    for (const auto& slice : ticket_.slices) {
      whole = whole && slice.gpu != gpu;
      taken = taken && (slice.gpu != gpu || take_file(slice.instance, LOCK_EX));
    }
    if (taken && take_file(gpu, whole ? LOCK_EX : LOCK_SH)) continue;
    let_go();
    return tl::make_unexpected(gpu);
  }
  auto refused =
      node_ ? node_->ask({.step = QueueStep::take, .gpus = std::move(gpus)}).refused : std::nullopt;
  if (!refused) return {};
  let_go();
  return tl::make_unexpected(std::move(*refused));
}

bool Lease::take_file(const std::string& uuid, int operation) {
  const Path path = folder_ / Path{uuid}.filename();
  auto file = open_lease_file(path);
  if (file && ::flock(file->get(), operation | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return false;
    file = last_error();
  }
  file ? files_.push_back(std::move(*file)) : note_failure(path, file.error());
  return true;
}

void Lease::note_failure(const Path& path, SystemError error) {
  if (failure_) return;
  failure_ = {
      fmt::format("other gputare runs may not queue behind this one: {}: {}", path.native(), error.text()),
      "mend that folder, or name another with --state-dir; all users of the node need the same one"};
}

}  // namespace gputare
