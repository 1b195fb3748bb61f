#include "node/lease/lease.hpp"

#include <fmt/format.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>

#include "base/os/state_folder.hpp"
#include "node/lease/lease_files.hpp"

namespace gputare {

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
}

void Lease::refresh() {
  publish();
  queue_ = {reader_.read(), ticket_, descent_};
}

tl::expected<void, std::string> Lease::take(std::vector<std::string> gpus) {
  let_go();
  std::ranges::sort(gpus);
  for (const auto& gpu : gpus) {
    if (ticket_.run_id.empty() || queue_.is_lent(gpu)) continue;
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
  return {};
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
