#include "node/keeper/daemon/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "base/os/link.hpp"
#include "base/quantity_text.hpp"
#include "node/driver/changing.hpp"
#include "node/keeper/abandonment.hpp"
#include "node/keeper/changes.hpp"
#include "node/keeper/daemon/log.hpp"
#include "record/codec/codec.hpp"

namespace gputare {
namespace {

constexpr std::size_t longest_request = std::size_t{16} << 10U;
// A run ends its own hold at the site's limit, and can then say why.
constexpr Seconds time_to_give_way = 2s;

class Session {
 public:
  Session(UniqueFd socket, const Client& client, const DaemonRules& rules, const SignalQueue& signals)
      : link_(std::move(socket), longest_request), client_(client), rules_(rules), signals_(signals) {}

  void serve(const Open& setup) {
    reply({});
    const auto request = read_request();
    if (!request) return reply(final_failure(request.error()));
    id_ = request->id;
    if (const auto* const wanted = std::get_if<Lock>(&request->body)) return lock(KeptNode{setup}, *wanted);
    if (const auto* const wanted = std::get_if<Recover>(&request->body))
      return recover(KeptNode{setup}, *wanted);
    reply(final_failure({"the daemon takes only the requests lock and recover"}));
  }

 private:
  void reply(const ChangeResult<>& outcome) {
    Reply reply{id_};
    if (!outcome) {
      reply = {id_, outcome.error().error, outcome.error().denied};
      log_line(fmt::format("{}: refused: {}", who_, reply.error->what));
    }
    link_.send(encode(Message{std::move(reply)}));
  }

  void post(Event::Body body) {
    link_.send(encode(Event{.time = BootClock::now(), .body = std::move(body)}));
  }

  /// False at the deadline, and when the daemon is stopping.
  bool await_input(Time deadline) {
    while (BootClock::now() < deadline) {
      std::array wanted{link_.interest(), signals_.interest()};
      wait_for_any(wanted, deadline);
      link_.flush();
      if (wanted[1].revents != 0) return false;
      if ((wanted[0].revents & ~POLLOUT) != 0) return true;
    }
    return false;
  }

  Result<std::string> read_line(Time deadline) {
    while (true) {
      if (auto line = link_.receive()) return std::move(*line);
      if (link_.closed()) return fail("the request is too long, or cut short");
      if (!await_input(deadline)) return fail("no request came in time, or the daemon is stopping");
    }
  }

  Result<Request> read_request() {
    const Time deadline = after(BootClock::now(), rules_.idle_timeout);
    if (!await_input(deadline)) return fail("no request came in time, or the daemon is stopping");
    auto descriptors = receive_descriptors(link_.interest().fd);
    if (!descriptors) return fail("no descriptors came first: " + descriptors.error().text());
    descriptors_ = std::move(*descriptors);
    return read_line(deadline).and_then([](const std::string& line) {
      return decode_request(line).map_error(
          [](const Error& error) { return Error{"the request is malformed: " + error.what}; });
    });
  }

  /// Closes the descriptors: closing one of the client's choice may hang, so it is done before any change.
  Screen make_screen(const KeptNode& node, const std::vector<std::string>& gpus,
                     const std::optional<GpuSettings>& asked) {
    const auto proven = proven_gpus(node, gpus, descriptors_);
    descriptors_.clear();
    if (client_.is_root) return {};
    return [this, &node, proven, asked](const OpenGpu& gpu, const std::optional<GpuSettings>& settings,
                                        const SettingsUndo& now) {
      if (std::ranges::count(proven, gpu.info.uuid) == 0)
        return ChangeResult<>{
            deny(fmt::format("you have not shown that you can open {}, the device of {}",
                             node.device_file(gpu.info.uuid).value_or("its file").native(), label(gpu.info)),
                 "choose a GPU that this job or container was given")};
      const GpuSettings& baseline = node.setup().baseline;
      return (asked ? check_bounds(*asked, *settings, rules_) : check_reset(settings, rules_, baseline))
          .and_then([&] {
            return check_sites_power_limit(settings.value_or(GpuSettings{}), now, rules_, baseline);
          })
          .and_then([&] { return check_no_other_user(node, gpu, client_.peer.uid); });
    };
  }

  void lock(const KeptNode& node, const Lock& wanted) {
    const auto request = vet_lock(wanted, client_, rules_);
    if (!request) return reply(tl::make_unexpected(request.error()));
    const Screen screen = make_screen(node, request->gpus, request->settings);
    auto leftovers = find_due(node.setup().state_dir, {request->gpus}, {}).files;
    std::erase_if(leftovers, [](const JournalFile& file) { return file.uid != 0; });
    std::ignore = undo_and_log(node, leftovers, "abandoned");  // The lock names what is still in its way.

    Changes changes{node};
    const auto locked = changes.lock(*request, Route::daemon, screen);
    if (!locked) {
      if (locked.error().changed) post(Released{error_of(changes.restore())});
      return reply(tl::make_unexpected(locked.error()));
    }
    const auto end = fmt::format("until {}{}{}", name_of(request->until),
                                 request->job_id ? ", in job " + *request->job_id : "",
                                 request->duration ? ", for " + to_text(*request->duration) : "");
    for (const auto& made : locked->locks)
      log_line(fmt::format("{}: locked {} at {}, {}", who_, made.gpu, to_text(made.settings),
                           made.adopted ? "as its standing lock says" : end));
    post(*locked);
    reply({});
    if (changes.holds_settings()) hold(changes, *locked);
  }

  void hold(Changes& changes, const Locked& locked) {
    const auto longest = client_.is_root ? std::nullopt : rules_.holds.longest;
    const Time deadline = longest ? after(BootClock::now(), *longest + time_to_give_way) : Time::max();
    const bool asked = read_line(deadline).has_value();
    const auto restored = changes.restore();
    if (!restored) log_line(fmt::format("{}: {}", who_, restored.error().what));
    for (const auto& made : locked.locks)
      if (restored && !made.adopted) log_line(fmt::format("{}: restored {}", who_, made.gpu));
    post(Released{error_of(restored)});
    if (asked) reply({});
  }

  void recover(const KeptNode& node, const Recover& request) {
    const auto due = find_due(node.setup().state_dir, request, client_.asker());
    std::vector<std::string> gpus;
    std::ranges::transform(due.files, std::back_inserter(gpus), &JournalFile::gpu);
    auto outcome = undo_and_log(node, due.files, who_, make_screen(node, gpus, std::nullopt),
                                {.asker = client_.peer.uid});
    if (!due.refusal) add_failure(outcome, due.refusal.error());
    reply(outcome ? ChangeResult<>{} : final_failure(outcome.error()));
  }

  Link link_;
  const Client& client_;
  const DaemonRules& rules_;
  const SignalQueue& signals_;
  std::string who_ = client_.describe();
  std::vector<UniqueFd> descriptors_;
  int id_ = 0;
};

}  // namespace

void serve_client(UniqueFd socket, const Client& client, const Open& setup, const DaemonRules& rules,
                  const SignalQueue& signals) {
  Session{std::move(socket), client, rules, signals}.serve(setup);
}

Result<> undo_and_log(const KeptNode& node, const std::vector<JournalFile>& files, std::string_view occasion,
                      const Screen& screen, const Occasion& notice) {
  auto outcome = undo_entries(node, files, screen, notice);
  for (const auto& file : files)
    if (!file_exists(file.path))
      log_line(fmt::format("{}: restored {}, locked by {}", occasion, file.gpu, describe_owner(file)));
  if (!outcome) log_line(fmt::format("{}: {}", occasion, outcome.error().what));
  return outcome;
}

}  // namespace gputare
