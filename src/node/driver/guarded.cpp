#include "node/driver/guarded.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>

#include "node/driver/driver_call.hpp"
#include "record/model/message.hpp"

namespace gputare {
namespace {

int notice_link = -1;
std::array<struct sigaction, NSIG> earlier_actions;

void send_notice(std::string_view call) {
  std::array<char, 256> line;
  auto* end = line.begin();
  for (const auto part : {crashed_prefix, call.substr(0, 128), crashed_suffix})
    end = std::ranges::copy(part, end).out;
  ::send(notice_link, line.data(), static_cast<std::size_t>(end - line.begin()), MSG_NOSIGNAL);
}

void on_crash(int signal) {
  if (const char* const call = CallSlot::call_of_this_thread()) {
    send_notice(call);
    std::signal(signal, SIG_DFL);
  } else {  // Our own bug, which a sanitizer may be waiting to explain.
    ::sigaction(signal, &earlier_actions[static_cast<std::size_t>(signal)], nullptr);
  }
  std::raise(signal);
}

}  // namespace

void report_driver_crashes_to(int link) {
  notice_link = link;
  struct sigaction action{};
  action.sa_handler = on_crash;
  for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL})
    ::sigaction(signal, &action, &earlier_actions.at(static_cast<std::size_t>(signal)));
}

}  // namespace gputare
