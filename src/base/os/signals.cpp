#include "base/os/signals.hpp"

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <cstring>

namespace gputare {
namespace {

bool is_ignored(int number) {
  struct sigaction action{};
  return ::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

SignalQueue::SignalQueue(std::span<const int> numbers) : child_signal_was_ignored_(is_ignored(SIGCHLD)) {
  // With SIGCHLD ignored the kernel reaps children itself, and their exit status is lost.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t wanted{};
  ::sigemptyset(&wanted);
  for (const int number : numbers) ::sigaddset(&wanted, number);
  // A closed pipe or a file size limit is then an error from write().
  sigset_t blocked = wanted;
  ::sigaddset(&blocked, SIGPIPE);
  ::sigaddset(&blocked, SIGXFSZ);
  ::sigprocmask(SIG_BLOCK, &blocked, &original_mask_);
  fd_ = UniqueFd{::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)};
}

std::optional<Signal> SignalQueue::take() {
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Signal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

bool SignalQueue::was_unwanted(int number) const {
  return is_ignored(number) || ::sigismember(&original_mask_, number) == 1;
}

void SignalQueue::restore_for_child() const {
  if (child_signal_was_ignored_) std::signal(SIGCHLD, SIG_IGN);
  ::sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
}

void unblock_all_signals() {
  sigset_t none{};
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

void end_by_signal(int signal) {
  ::prctl(PR_SET_DUMPABLE, 0);  // Our core file would replace CMD's.
  std::signal(signal, SIG_DFL);
  sigset_t only{};
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  ::kill(::getpid(), signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::_exit(128 + signal);
}

std::string describe_signal(int signal) { return fmt::format("signal {} ({})", signal, ::strsignal(signal)); }

}  // namespace gputare
