#include "base/os/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <map>
#include <system_error>
#include <tuple>

namespace gputare {
namespace {

constexpr std::size_t page_size = 4096;

SystemResult<> read_page(const UniqueFd& fd, std::string& text) {
  std::array<char, page_size> page;
  const auto count = TEMP_FAILURE_RETRY(::read(fd.get(), page.data(), page.size()));
  if (count < 0) return last_error();
  text.append(page.data(), static_cast<std::size_t>(count));
  return {};
}

/// The mode and owner of each output that `clear_output` has removed.
std::map<Path, struct stat>& cleared_outputs() {
  static std::map<Path, struct stat> outputs;
  return outputs;
}

}  // namespace

std::string SystemError::text() const { return std::generic_category().message(code); }

tl::unexpected<SystemError> last_error() { return tl::make_unexpected(SystemError{errno}); }

SystemResult<std::string> read_attribute(const Path& file) {
  const UniqueFd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) return last_error();
  std::string text;
  return read_page(fd, text).map([&] { return std::move(text); });
}

SystemResult<> write_attribute(const Path& file, std::string_view text) {
  const UniqueFd fd{::open(file.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY)};
  return fd ? write_all(fd.get(), text) : last_error();
}

SystemResult<std::string> read_file(const Path& file, std::size_t limit) {
  const UniqueFd fd{::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) return last_error();
  std::string text;
  while (text.size() < limit) {
    const auto before = text.size();
    if (const auto read = read_page(fd, text); !read) return tl::make_unexpected(read.error());
    if (text.size() == before) return text;
  }
  text.resize(limit);
  return text;
}

bool is_stream(const Path& file) {
  const Path path = file.lexically_normal();
  const bool names_a_descriptor =
      path == "/dev/stdout" || path == "/dev/stderr" || path.parent_path() == "/dev/fd" ||
      (path.native().starts_with("/proc/") && path.parent_path().filename() == "fd");
  std::error_code absent;
  return names_a_descriptor || std::filesystem::is_other(path, absent);
}

SystemResult<UniqueFd> open_for_output(const Path& file) {
  std::error_code no_folder;
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), no_folder);
  const int replace = is_stream(file) ? 0 : O_CREAT | O_TRUNC;
  UniqueFd fd{::open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | replace, 0666)};
  if (fd) return fd;
  return errno == ENOENT && no_folder ? tl::make_unexpected(SystemError{no_folder.value()}) : last_error();
}

Path with_tag(const Path& file, std::string_view tag) {
  return Path{file}.replace_extension('.' + std::string{tag} + file.extension().native());
}

void clear_output(const Path& file) {
  struct stat status{};
  if (::lstat(file.c_str(), &status) != 0) return;
  if (S_ISREG(status.st_mode) && ::unlink(file.c_str()) == 0) {
    cleared_outputs().try_emplace(file, status);
  } else {
    std::ignore = ::truncate(file.c_str(), 0);
  }
}

void take_mode_of(const Path& replaced, const UniqueFd& file) {
  struct stat status{};
  if (const auto cleared = cleared_outputs().find(replaced); cleared != cleared_outputs().end()) {
    status = cleared->second;
  } else if (::stat(replaced.c_str(), &status) != 0) {
    return;
  }
  // If the group cannot be kept, the new group gets no more rights than everybody else.
  if (::fchown(file.get(), status.st_uid, status.st_gid) != 0 &&
      ::fchown(file.get(), static_cast<uid_t>(-1), status.st_gid) != 0)
    status.st_mode &= ~static_cast<mode_t>(S_IRWXG) | ((status.st_mode & S_IRWXO) << 3U);
  ::fchmod(file.get(), status.st_mode & ACCESSPERMS);
}

SystemResult<> replace_file(const Path& file, const std::function<SystemResult<>(int fd)>& write) {
  const auto write_in_place = [&] {
    return open_for_output(file).and_then([&](const UniqueFd& fd) { return write(fd.get()); });
  };
  std::error_code absent;
  if (is_stream(file) || std::filesystem::is_symlink(file, absent)) return write_in_place();
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), absent);

  const Path draft = file.native() + ".tmp" + std::to_string(::getpid());
  const UniqueFd fd{::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)};
  if (!fd && (errno == ENOSPC || errno == EDQUOT)) return last_error();
  // A file may be writable where its folder is not.
  if (!fd) return write_in_place();
  take_mode_of(file, fd);
  auto written = write(fd.get());
  if (written && ::rename(draft.c_str(), file.c_str()) == 0) return written;
  ::unlink(draft.c_str());
  // Nothing can be renamed over a container's mount point.
  return written ? write_in_place() : written;
}

SystemResult<> replace_file(const Path& file, std::string_view text) {
  return replace_file(file, [&](int fd) { return write_all(fd, text); });
}

SystemResult<> write_all(int fd, std::string_view text) {
  while (!text.empty()) {
    const auto count = TEMP_FAILURE_RETRY(::write(fd, text.data(), text.size()));
    if (count >= 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {  // Someone who shares the stream made it non-blocking.
      pollfd writable{.fd = fd, .events = POLLOUT};
      ::poll(&writable, 1, -1);
    } else {
      return last_error();
    }
  }
  return {};
}

// opendir would add a system call and 32 KiB of heap to each of the agent's process lists.
SystemResult<std::vector<std::string>> list_folder(const Path& folder) {
  const UniqueFd fd{::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_NONBLOCK | O_CLOEXEC)};
  if (!fd) return last_error();
  std::vector<std::string> names;
  alignas(dirent64) std::array<char, 2 * page_size> entries;
  while (true) {
    const auto size = TEMP_FAILURE_RETRY(::syscall(SYS_getdents64, fd.get(), entries.data(), entries.size()));
    // A folder that was removed meanwhile has ended, as it has for readdir.
    if (size == 0 || (size < 0 && errno == ENOENT)) return names;
    if (size < 0) return last_error();
    for (const char* entry = entries.data(); entry < entries.data() + size;) {
      const std::string_view name = entry + offsetof(dirent64, d_name);
      if (name != "." && name != "..") names.emplace_back(name);
      decltype(dirent64::d_reclen) length = 0;
      std::memcpy(&length, entry + offsetof(dirent64, d_reclen), sizeof length);
      entry += length;
    }
  }
}

SystemResult<std::string> read_link(const Path& link) {
  std::array<char, PATH_MAX> target;
  const auto length = ::readlink(link.c_str(), target.data(), target.size());
  if (length < 0) return last_error();
  return std::string{target.data(), static_cast<std::size_t>(length)};
}

bool file_exists(const Path& path) { return ::access(path.c_str(), F_OK) == 0; }

std::optional<std::string> environment_variable(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr) return std::nullopt;
  return value;
}

Path temporary_folder() {
  const auto chosen = environment_variable("TMPDIR");
  return chosen && ::access(chosen->c_str(), W_OK) == 0 ? *chosen : "/tmp";
}

void make_shared_folder(const Path& folder) {
  // A chmod after the mkdir would leave a moment in which another user is locked out.
  const mode_t mask = ::umask(022);
  std::error_code shows_later;
  std::filesystem::create_directories((folder / "").parent_path().parent_path(), shows_later);
  ::umask(0);
  ::mkdir(folder.c_str(), 01777);
  ::umask(mask);
}

}  // namespace gputare
