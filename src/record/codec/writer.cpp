#include "record/codec/writer.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/scratch_file.hpp"
#include "record/codec/codec.hpp"
#include "record/codec/folders.hpp"
#include "record/codec/reader.hpp"

namespace gputare {
namespace {

/// The copy is in the temporary folder, which may be in memory. This size holds some hours of a whole node.
constexpr std::size_t largest_record_copy = std::size_t{64} << 20U;

Error cannot_write_record(const Path& file, SystemError error) {
  return {fmt::format("cannot write the record {}: {}", file.native(), error.text()),
          "name another file with --record"};
}

Error command_wrote(const Path& file, const Path& record) {
  return {fmt::format("the command wrote {}, so the record is {}", file.native(), record.native())};
}

std::size_t size_of(const UniqueFd& file) {
  return static_cast<std::size_t>(std::max<off_t>(::lseek(file.get(), 0, SEEK_END), 0));
}

/// Opens and locks a file, and leaves its content. EWOULDBLOCK means that another run has the file.
SystemResult<UniqueFd> claim(const Path& file) {
  const auto mode = prepare_default_folder(file);
  if (!mode) return tl::make_unexpected(mode.error());
  std::error_code no_folder;
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), no_folder);
  UniqueFd fd{::open(file.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, *mode)};
  if (!fd)
    return errno == ENOENT && no_folder ? tl::make_unexpected(SystemError{no_folder.value()}) : last_error();
  if (::flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return last_error();
  return fd;
}

/// Claims a file whose name we made up, and empties it. It refuses a file that holds anything but a record.
SystemResult<UniqueFd> claim_and_empty(const Path& file) {
  auto fd = claim(file);
  if (!fd || size_of(*fd) == 0) return fd;
  if (!is_only_a_record(file)) return tl::make_unexpected(SystemError{EEXIST});
  return ::ftruncate(fd->get(), 0) == 0 ? std::move(fd) : last_error();
}

SystemResult<> copy_all(const UniqueFd& from, const UniqueFd& to) {
  // sendfile refuses a file that is open for appending.
  ::fcntl(to.get(), F_SETFL, 0);
  off_t done = 0;
  ssize_t count = 0;
  while ((count = ::sendfile(to.get(), from.get(), &done, std::size_t{1} << 24U)) > 0) {
  }
  return count == 0 ? SystemResult<>{} : last_error();
}

bool is_a_siblings(const Path& file, const RunStarted& header) {
  const auto other = header.sibling_group ? read_record_header(file) : std::nullopt;
  return other && other->sibling_group == header.sibling_group && other->sibling_rank != header.sibling_rank;
}

}  // namespace

Result<RecordWriter> RecordWriter::create(const Path& file, const RunStarted& header) {
  if (is_stream(file)) {
    auto stream = open_for_output(file);
    if (!stream) return fail(cannot_write_record(file, stream.error()));
    return RecordWriter{file, std::move(*stream)};
  }
  Path path = file;
  auto fd = claim(path);
  const bool is_taken = fd ? is_a_siblings(path, header) : fd.error().code == EWOULDBLOCK;
  if (is_taken) {
    path = with_tag(
        file, header.sibling_rank ? fmt::format("task{}", *header.sibling_rank) : header.run_id.substr(0, 8));
    fd = claim(path);
  }
  if (!fd) return fail(cannot_write_record(path, fd.error()));
  if (size_of(*fd) > 0) {
    if (!is_only_a_record(path)) return fail(cannot_write_record(path, {EEXIST}));
    auto writer = create_draft(path, header.run_id);
    if (writer) writer->earlier_ = {path, std::move(*fd)};
    return writer;
  }
  RecordWriter writer{path, std::move(*fd)};
  writer.is_named_ = true;
  if (auto copy = open_nameless_file()) writer.copy_ = std::move(*copy);
  if (is_taken && !header.sibling_rank)
    writer.warnings_.push_back(
        {fmt::format("another run was writing {}, so this record is {}", file.native(), path.native())});
  return writer;
}

Result<RecordWriter> RecordWriter::create_draft(const Path& file, std::string_view run_id) {
  const Path draft = with_tag(file, "unfinished");
  auto fd = claim_and_empty(draft);
  auto writer = fd ? RecordWriter{draft, std::move(*fd)} : create_by_default(run_id);
  if (writer) take_mode_of(file, writer->file_);
  return writer;
}

Result<RecordWriter> RecordWriter::create_by_default(std::string_view run_id) {
  const auto name = dated_name(run_id) + std::string{record_extension};
  std::optional<Error> first_error;
  for (const auto& folder : default_record_folders()) {
    auto fd = claim(folder / name);
    if (fd) return RecordWriter{folder / name, std::move(*fd)};
    if (!first_error) first_error = cannot_write_record(folder / name, fd.error());
  }
  return fail(*first_error);
}

bool RecordWriter::was_written_by_another(bool may_be_replaced) const {
  struct stat ours{};
  struct stat named{};
  if (!is_named_ || ::fstat(file_.get(), &ours) != 0) return false;
  return std::cmp_not_equal(ours.st_size, size_) ||
         (may_be_replaced && ::stat(path_.c_str(), &named) == 0 && named.st_ino != ours.st_ino);
}

SystemResult<> RecordWriter::move_beside() {
  is_named_ = false;
  const UniqueFd copy = std::move(copy_);
  if (!copy) return tl::make_unexpected(SystemError{ETXTBSY});
  const Path beside = with_tag(path_, "gputare");
  return claim_and_empty(beside).and_then([&](UniqueFd&& fd) {
    warnings_.push_back(command_wrote(path_, beside));
    path_ = beside;
    file_ = std::move(fd);
    return copy_all(copy, file_);
  });
}

void RecordWriter::append(const Event& event) {
  if (failure_) return;
  const std::string line = encode(event) + '\n';
  auto written =
      was_written_by_another(std::holds_alternative<RunEnded>(event.body)) ? move_beside() : SystemResult<>{};
  if (written) written = write_all(file_.get(), line);
  if (!written) failure_ = written.error();
  size_ += line.size();
  if (copy_ && (size_ > largest_record_copy || !write_all(copy_.get(), line))) copy_.reset();
}

SystemResult<> RecordWriter::replace_earlier(const Earlier& earlier) {
  std::error_code unresolved;
  const Path target = std::filesystem::canonical(earlier.path, unresolved);
  if (::rename(path_.c_str(), (unresolved ? earlier.path : target).c_str()) == 0) return {};
  // The earlier record may be a container's mount point, or be in a folder that we cannot write.
  if (::ftruncate(earlier.lock.get(), 0) != 0) return last_error();
  return copy_all(file_, earlier.lock).map([&] { ::unlink(path_.c_str()); });
}

// A command may clean its output folder, or the whole checkout.
void RecordWriter::write_again() {
  const auto written = claim(path_).and_then([&](UniqueFd&& fd) {
    take_mode_of(fmt::format("/proc/self/fd/{}", file_.get()), fd);
    return copy_all(file_, fd).map([&] { file_ = std::move(fd); });
  });
  if (written) return;
  warnings_.push_back(
      {fmt::format("the record {} was removed during the run, and cannot be written again: {}",
                   path_.native(), written.error().text()),
       "keep it out of the command's way with --record"});
}

std::vector<Error> RecordWriter::finish(bool has_result) {
  if (!is_stream(path_) && !file_exists(path_)) write_again();
  const auto earlier = std::exchange(earlier_, std::nullopt);
  if (!earlier) return std::move(warnings_);
  const auto stays = [&](std::string_view why) {
    warnings_.push_back({fmt::format("{}, so {} stays as it was, and this record is {}", why,
                                     earlier->path.native(), path_.native())});
  };
  if (!has_result || failure_) {
    stays(has_result ? "this record is not whole" : "this run has no result");
  } else if (file_exists(earlier->path) && !is_only_a_record(earlier->path)) {
    const Path beside = with_tag(earlier->path, "gputare");
    if (claim_and_empty(beside) && ::rename(path_.c_str(), beside.c_str()) == 0) path_ = beside;
    warnings_.push_back(command_wrote(earlier->path, path_));
  } else if (const auto replaced = replace_earlier(*earlier); !replaced) {
    warnings_.push_back(cannot_write_record(earlier->path, replaced.error()));
  } else {
    path_ = earlier->path;
  }
  return std::move(warnings_);
}

bool is_being_written(const Path& record) {
  const UniqueFd fd{::open(record.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  return fd && ::flock(fd.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

}  // namespace gputare
