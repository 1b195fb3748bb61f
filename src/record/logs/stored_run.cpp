#include "record/logs/stored_run.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstddef>
#include <limits>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/os/scratch_file.hpp"
#include "base/text.hpp"
#include "record/codec/reader.hpp"
#include "record/logs/rows.hpp"

namespace gputare::logs {
namespace {

/// The event was written on another core, and would otherwise come over one cache miss at a time.
void prefetch(const Event& event) {
  constexpr std::size_t cache_line = 64;
  for (std::size_t at = 0; at < sizeof event; at += cache_line)
    __builtin_prefetch(reinterpret_cast<const char*>(&event) + at);
}

/// A ring of batches between one writer and one reader. Their events are used again, so a sample needs no
/// allocation.
class EventRing {
 public:
  void write(const Event& event) {
    Batch& batch = batches_.at(written_ % batches_.size());
    batch.events[batch.size++] = event;
    if (batch.size == batch.events.size()) hand_over(false);
  }

  void close() { hand_over(true); }

  /// Visits every event, and returns once the writer has closed the ring.
  void read_all(const OnEvent& visit) {
    while (Batch* const batch = await_batch()) {
      for (std::size_t at = 0; at < batch->size; ++at) {
        if (at + 1 < batch->size) prefetch(batch->events[at + 1]);
        visit(batch->events[at]);
      }
      batch->size = 0;
      const std::scoped_lock lock{mutex_};
      if (written_ - ++read_ == batches_.size() / 2) changed_.notify_one();
    }
  }

 private:
  struct Batch {
    std::vector<Event> events = std::vector<Event>(256);
    std::size_t size = 0;
  };

  // Waking a thread costs as much as many rows, so a sleeping thread is woken only when half of the ring is
  // ready for it.
  void hand_over(bool is_last) {
    std::unique_lock lock{mutex_};
    is_closed_ = is_last;
    if (++written_ - read_ == batches_.size() / 2 || is_last) changed_.notify_one();
    if (!is_last) changed_.wait(lock, [&] { return written_ - read_ < batches_.size(); });
  }

  Batch* await_batch() {
    std::unique_lock lock{mutex_};
    changed_.wait(lock, [&] { return read_ < written_ || is_closed_; });
    return read_ < written_ ? &batches_.at(read_ % batches_.size()) : nullptr;
  }

  std::array<Batch, 8> batches_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t written_ = 0;
  std::size_t read_ = 0;
  bool is_closed_ = false;
};

/// Runs `source` on a thread of its own, a bounded way ahead of `visit`, which stays on the caller's thread.
Result<> read_ahead(const EventSource& source, const OnEvent& visit) {
  EventRing ring;
  Result<> read;
  std::thread reader;
  try {
    reader = std::thread{[&] {
      read = source([&](const Event& event) { ring.write(event); });
      ring.close();
    }};
  } catch (const std::system_error&) {
    // A limit on processes counts threads too.
    return source(visit);
  }
  ring.read_all(visit);
  reader.join();
  return read;
}

constexpr std::size_t telling_bytes = 4096;

bool starts_as_a_record(std::string_view text) {
  const std::string_view start = trim(without_byte_order_mark(text));
  return start.empty() || start.starts_with('{');
}

SystemResult<UniqueFd> open_input(const Path& file) {
  UniqueFd fd{file == standard_input ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : ::open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!fd) return last_error();
  return fd;
}

Result<UniqueFd> temporary_copy(const UniqueFd& from) {
  auto copy = open_nameless_file();
  std::array<char, 65536> block{};
  while (copy) {
    const auto count = TEMP_FAILURE_RETRY(::read(from.get(), block.data(), block.size()));
    if (count < 0) return fail(last_error().value().text());
    if (count == 0) return std::move(*copy);
    const auto written = write_all(copy->get(), {block.data(), static_cast<std::size_t>(count)});
    if (!written) copy = tl::make_unexpected(written.error());
  }
  return fail(fmt::format("it must be read twice, and {} cannot keep a copy: {}", temporary_folder().native(),
                          copy.error().text()),
              "save it in a file, or set TMPDIR");
}

Result<> read_record_from(TextInput& input, const OnEvent& visit) {
  RecordParser parser{visit};
  for (Result<bool> more = true; more.value_or(true); more = input.advance()) {
    if (!more) return fail(more.error());
    for (std::string_view lines = input.block(); !lines.empty();)
      if (auto taken = parser.take(take_line(lines)); !taken) return taken;
  }
  return parser.finish();
}

/// Each pass opens a named file anew, so that thousands of them need no descriptor each.
class Passes {
 public:
  Passes(Path file, LogOptions options) : file_(std::move(file)), options_(std::move(options)) {}

  Result<> hold_stream(bool keep) {
    auto fd = open_input(file_);
    if (!fd) return fail(fd.error().text());
    auto held = keep ? temporary_copy(*fd) : Result<UniqueFd>{std::move(*fd)};
    if (!held) return fail(held.error());
    fd_ = std::move(*held);
    is_held_ = true;
    is_a_copy_ = keep;
    return {};
  }

  /// Reads the first block.
  Result<> start() {
    if (!is_held_) {
      auto fd = open_input(file_);
      if (!fd) return fail(fd.error().text());
      fd_ = std::move(*fd);
    }
    if (is_a_copy_) ::lseek(fd_.get(), 0, SEEK_SET);
    const auto read = input_.emplace(fd_.get(), size_).advance();
    is_log_ = read && !starts_as_a_record(input_->block());
    return read ? Result<>{} : fail(read.error());
  }

  Result<> read(const OnEvent& visit) {
    auto done = input_ ? Result<>{} : start();
    const EventSource source = [&](const OnEvent& to) {
      return is_log_ ? read_log(*input_, options_, to) : read_record_from(*input_, to);
    };
    // Parsing takes about as long as judging, so in a long log each gets a core.
    if (done) done = input_->is_at_last_block() ? source(visit) : read_ahead(source, visit);
    // A log may still be growing, and every pass must see the same rows.
    if (done) size_ = input_->bytes_read();
    input_.reset();
    if (!is_held_) fd_ = {};
    return done ? done : failure(done.error());
  }

  [[nodiscard]] bool is_log() const { return is_log_; }

  [[nodiscard]] tl::unexpected<Error> failure(const Error& cause) const {
    return failed_to(file_ == standard_input ? "read standard input" : "read " + file_.native(), cause);
  }

 private:
  Path file_;
  LogOptions options_;
  UniqueFd fd_;
  bool is_held_ = false;
  bool is_a_copy_ = false;
  bool is_log_ = false;
  std::size_t size_ = std::numeric_limits<std::size_t>::max();
  std::optional<TextInput> input_;
};

}  // namespace

Result<StoredRun> open_stored_run(const Path& file, LogOptions options, bool keep) {
  const bool is_piped = file == standard_input || is_stream(file);
  if (!is_piped && starts_as_a_record(read_file(file, telling_bytes).value_or("")))
    return StoredRun{[file](const OnEvent& visit) { return read_record(file, visit); }};

  const auto passes = std::make_shared<Passes>(file, std::move(options));
  const auto started =
      (is_piped ? passes->hold_stream(keep) : Result<>{}).and_then([&] { return passes->start(); });
  if (!started) return passes->failure(started.error());
  return StoredRun{[passes](const OnEvent& visit) { return passes->read(visit); }, passes->is_log(),
                   keep || !is_piped};
}

bool is_a_log(const Path& file) {
  const auto fd = is_stream(file) ? SystemResult<UniqueFd>{UniqueFd{}} : open_input(file);
  if (!fd || !*fd) return false;
  TextInput input{fd->get(), 16 * telling_bytes};
  if (!input.advance()) return false;
  RowReader reader{std::nullopt};
  // A CSV file that gputare wrote is no log, and so may be overwritten.
  if (input.block().substr(0, input.block().find('\n')).find("run_id") != std::string_view::npos)
    return false;
  for (std::string_view lines = input.block(); !lines.empty();)
    if (reader.read(take_line(lines)) != nullptr) return reader.layout()->separator != '|';
  return false;
}

}  // namespace gputare::logs
