#include "commands/slurm_hooks/mapping_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <thread>

namespace gputare::hooks {
namespace {

constexpr std::size_t largest_mapping_file = std::size_t{1} << 20U;

tl::unexpected<Error> cannot(const char* action, const Path& path, SystemError cause) {
  return failed_to(action + (" " + path.native()),
                   {cause.text(), "check the folder that the exporter reads"});
}

}  // namespace

Result<MappingFolder> MappingFolder::hold(const Path& folder, Time deadline) {
  const mode_t mask = ::umask(022);
  std::error_code unmade;
  std::filesystem::create_directories(folder, unmade);
  ::umask(mask);
  if (unmade) return cannot("make", folder, {unmade.value()});

  // Any user could flock the folder itself.
  UniqueFd lock{::open((folder / ".gputare.lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)};
  if (!lock) return cannot("write in", folder, {errno});
  while (::flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return cannot("lock", folder, {errno});
    if (BootClock::now() >= deadline)
      return failed_to("write in " + folder.native(),
                       {"another process holds its .gputare.lock", "look for a hook that is stopped"});
    std::this_thread::sleep_for(2ms);
  }
  return MappingFolder{folder, std::move(lock)};
}

std::vector<std::string> MappingFolder::names() const {
  return list_folder(folder_).value_or(std::vector<std::string>{});
}

std::string MappingFolder::read(const std::string& name) const {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(std::filesystem::symlink_status(folder_ / name, absent))) return "";
  return read_file(folder_ / name, largest_mapping_file).value_or("");
}

Result<> MappingFolder::write(const std::string& name, std::string_view text) const {
  const Path draft = folder_ / ".gputare.draft";
  ::unlink(draft.c_str());
  const UniqueFd file{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644)};
  SystemResult<> written =
      file && ::fchmod(file.get(), 0644) == 0 ? write_all(file.get(), text) : last_error();
  if (written && ::rename(draft.c_str(), (folder_ / name).c_str()) != 0) written = last_error();
  if (written) return {};
  ::unlink(draft.c_str());
  return cannot("write", folder_ / name, written.error());
}

Result<> MappingFolder::remove(const std::string& name) const {
  if (::unlink((folder_ / name).c_str()) == 0 || errno == ENOENT) return {};
  return cannot("remove", folder_ / name, last_error().value());
}

}  // namespace gputare::hooks
