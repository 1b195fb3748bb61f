#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <vector>

#include "base/os/unique_fd.hpp"

namespace gputare {

using Path = std::filesystem::path;

/// An errno. It stays a number, because the driver code uses it to tell a sleeping GPU from a lost one.
struct SystemError {
  int code;

  [[nodiscard]] std::string text() const;
};

template <class T = void>
using SystemResult = tl::expected<T, SystemError>;

/// The current errno.
tl::unexpected<SystemError> last_error();

/// Reads a sysfs attribute with a single read of one page, since every read asks the driver anew.
SystemResult<std::string> read_attribute(const Path& file);

/// Writes to an existing sysfs attribute with a single write, since the driver takes each write as one
/// command.
SystemResult<> write_attribute(const Path& file, std::string_view text);

/// The start of a file, up to `limit` bytes.
SystemResult<std::string> read_file(const Path& file, std::size_t limit);

/// Whether `file` is a pipe, a device, or a name for one of our descriptors, such as /dev/stdout. Such a name
/// may lead to a file with other programs' output, so a stream is appended to and never emptied.
bool is_stream(const Path& file);

/// Opens a file for output, making its folder. It is emptied, unless it is a stream.
SystemResult<UniqueFd> open_for_output(const Path& file);

/// Inserts a tag before the extension: bench.jsonl and "attempt1" give bench.attempt1.jsonl.
Path with_tag(const Path& file, std::string_view tag);

/// Removes a stale output, or empties it where it cannot be removed. Its mode is remembered for
/// `take_mode_of`.
void clear_output(const Path& file);

/// Gives a new file the mode of the one that it replaces, and as far as we may, its owner and group.
void take_mode_of(const Path& replaced, const UniqueFd& file);

/// Writes `text` so that a reader sees all of it or none, where the file and its folder allow that.
SystemResult<> replace_file(const Path& file, std::string_view text);
/// Does that for a text which `write` makes piece by piece. If `write` fails, the old file stays.
SystemResult<> replace_file(const Path& file, const std::function<SystemResult<>(int fd)>& write);

SystemResult<> write_all(int fd, std::string_view text);

/// The names in a folder, in no order.
SystemResult<std::vector<std::string>> list_folder(const Path& folder);

SystemResult<std::string> read_link(const Path& link);

bool file_exists(const Path& path);

std::optional<std::string> environment_variable(const char* name);

/// $TMPDIR, or /tmp.
Path temporary_folder();

/// Makes a folder that every user may add to, as /tmp is, whatever the umask. A folder that exists is left as
/// it is, and a failure shows when the folder is used. No other thread may make a file meanwhile.
void make_shared_folder(const Path& folder);

}  // namespace gputare
