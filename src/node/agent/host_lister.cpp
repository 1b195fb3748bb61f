#include "node/agent/host_lister.hpp"

#include <array>
#include <vector>

#include "base/quantity_text.hpp"
#include "node/driver/driver_call.hpp"
#include "node/keeper/daemon_link.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

Result<std::string> await_line(Link& channel, Seconds patience) {
  const Time deadline = after(BootClock::now(), patience);
  while (true) {
    // This process may have been stopped, so what has arrived is read before the deadline is judged.
    const bool is_late = BootClock::now() >= deadline;
    if (auto line = channel.receive()) return std::move(*line);
    if (channel.closed()) return fail("it has gone", see_daemons_log());
    if (is_late) return fail("it has not answered after " + to_text(patience), see_daemons_log());
    std::array wanted{channel.interest()};
    wait_for_any(wanted, deadline);
  }
}

Result<HostLister> accept_channel(UniqueFd socket, Seconds patience) {
  Link channel{std::move(socket)};
  const auto opening = await_line(channel, patience).and_then(decode_message);
  if (!opening) return fail(opening.error());
  if (const auto* const reply = std::get_if<Reply>(&*opening); reply != nullptr && reply->error)
    return fail(*reply->error);
  return HostLister{std::move(channel), patience};
}

Result<std::vector<UniqueFd>> ask_for_channels(const std::vector<GpuInfo>& gpus, const Open& setup,
                                               HostView& view) {
  OpenView request;
  for (const GpuInfo& gpu : gpus) request.gpus.push_back(gpu.uuid);
  auto connection = DaemonLink::open_service(setup, gpus, request);
  if (!connection) return fail(connection.error());
  // The descriptors would be lost if they were read as part of a line, so the daemon waits for this.
  connection->send("");
  const Time deadline = after(BootClock::now(), setup.driver_timeout);
  std::array wanted{connection->interest()};
  while (wanted[0].revents == 0 && BootClock::now() < deadline) wait_for_any(wanted, deadline);
  auto channels = receive_descriptors(wanted[0].fd);
  if (!channels || channels->size() != gpus.size()) return fail("it has sent no channels", see_daemons_log());
  view.connection = std::move(*connection);
  return std::move(*channels);
}

}  // namespace

Result<HostList> HostLister::list() {
  const DriverCall call{daemon_list_call};
  channel_.send(encode(Request{0, LookNow{}}));
  return await_line(channel_, patience_).and_then(decode_host_list);
}

HostView ask_for_host_view(OpenNode& node, const Open& setup) {
  std::vector<GpuInfo> gpus;
  for (const OpenGpu& gpu : node.gpus)
    if (gpu.device && !gpu.info.forbidden && !gpu.info.sandboxed) gpus.push_back(gpu.info);
  HostView view;
  if (gpus.empty()) return view;
  auto channels = ask_for_channels(gpus, setup, view);
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    auto lister = channels ? accept_channel(std::move(channels->at(at)), setup.driver_timeout)
                           : Result<HostLister>{fail(channels.error())};
    GpuInfo& info = node.gpus.at(static_cast<std::size_t>(gpus[at].index)).info;
    info.listed_by_daemon = lister.has_value();
    info.why_no_daemon = error_of(lister);
    if (lister) view.listers.emplace(info.uuid, std::move(*lister));
  }
  if (view.listers.empty()) view.connection.reset();
  return view;
}

}  // namespace gputare
