#include "base/os/user.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/fsuid.h>
#include <unistd.h>

#include <vector>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gputare {

namespace {

struct Account {
  std::string name;
  std::string home;
  gid_t group;
};

std::optional<Account> find_account(unsigned uid) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> buffer(16384);
  ::getpwuid_r(uid, &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return std::nullopt;
  return Account{entry.pw_name, entry.pw_dir, entry.pw_gid};
}

// In a root shell from `sudo -i`, or a script under sudo, the command would have been root's without us too.
bool was_started_by_sudo() {
  return ::geteuid() == 0 && invoking_uid() != 0 &&
         environment_variable("SUDO_COMMAND").value_or("gputare").find("gputare") != std::string::npos;
}

/// Takes on the sudo user's other groups, and returns their main one.
std::optional<gid_t> join_groups(const std::optional<Account>& account) {
  const gid_t group = parse_integer<gid_t>(environment_variable("SUDO_GID").value_or(""))
                          .value_or(account ? account->group : invoking_uid());
  const int failed = account ? ::initgroups(account->name.c_str(), group) : ::setgroups(1, &group);
  return failed == 0 ? std::optional{group} : std::nullopt;
}

}  // namespace

std::string user_name(unsigned uid) {
  const auto account = find_account(uid);
  return account ? account->name : std::to_string(uid);
}

// Only the host's user namespace maps every uid.
bool in_host_user_namespace() {
  const auto uids = read_attribute("/proc/self/uid_map");
  return !uids || trim(*uids).ends_with(" 4294967295");
}

bool is_unmapped(unsigned uid) {
  if (in_host_user_namespace()) return false;
  const std::string overflow = read_attribute("/proc/sys/kernel/overflowuid").value_or("");
  return parse_integer<unsigned>(trim(overflow)) == uid;
}

void open_files_as_sudo_user() {
  if (!was_started_by_sudo()) return;
  if (const auto group = join_groups(find_account(invoking_uid()))) ::setfsgid(*group);
  ::setfsuid(invoking_uid());
}

bool become_sudo_user() {
  if (!was_started_by_sudo()) return true;
  const unsigned uid = invoking_uid();
  const auto account = find_account(uid);
  if (account) {
    ::setenv("HOME", account->home.c_str(), 1);
    for (const char* const variable : {"USER", "LOGNAME"}) ::setenv(variable, account->name.c_str(), 1);
  }
  const auto group = join_groups(account);
  return group && ::setresgid(*group, *group, *group) == 0 && ::setresuid(uid, uid, uid) == 0;
}

unsigned benchmark_uid() { return was_started_by_sudo() ? invoking_uid() : ::geteuid(); }

unsigned invoking_uid() {
  if (::geteuid() != 0) return ::geteuid();
  return parse_integer<unsigned>(environment_variable("SUDO_UID").value_or("")).value_or(0);
}

}  // namespace gputare
