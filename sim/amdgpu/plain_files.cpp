// The tree as ordinary files, rewritten whenever their text changes.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <tuple>

#include "base/os/files.hpp"
#include "base/os/unique_fd.hpp"
#include "sim/amdgpu/sysfs.hpp"
#include "sim/amdgpu/tree.hpp"
#include "sim/model/faults.hpp"

namespace gputare::sim::amdgpu {
namespace {

constexpr double active_period = 0.025;
constexpr double idle_period = 0.1;

class PlainFiles final : public Sysfs {
 public:
  PlainFiles(Path root, const SharedNode& shared) : root_(std::move(root)), shared_(shared) {}

  bool can_show(const Event& event) const override {
    if (!event.pattern.empty() && !event.in_files) return true;
    if (event.kind == EventKind::fail) return event.code == ENOENT && event.access == Access::both;
    if (event.kind == EventKind::garbage) return true;
    return event.pattern.empty() && event.kind != EventKind::suspend && event.kind != EventKind::reset;
  }

  void serve() override {
    // What cannot be written now, as on a full disk, is tried again at the next turn.
    if (shape_ != shared_.shape() || shared_.now() >= next_due_) static_cast<void>(refresh());
  }

  int descriptor() const override { return -1; }
  std::optional<double> next_due() const override { return next_due_; }

  SystemResult<> refresh() {
    const Node node = shared_.read().value();
    next_due_ = node.now + (node.clients.empty() && node.conditions.empty() ? idle_period : active_period);
    const bool changed = shape_ != shared_.shape();
    if (changed) {
      tree_ = build_tree(node);
      remove_what_is_gone();
    }
    for (const auto& [path, entry] : tree_) {
      if (!changed && entry.reader == nullptr) continue;
      if (auto written = write(node, path, entry); !written) return written;
    }
    shape_ = shared_.shape();
    return {};
  }

 private:
  void remove_what_is_gone() {
    std::vector<Path> gone;
    std::erase_if(written_, [&](const auto& file) {
      if (tree_.contains(file.first)) return false;
      gone.push_back(root_ / file.first);
      return true;
    });
    // The deepest go first, so that each file is met by itself.
    std::for_each(gone.rbegin(), gone.rend(), remove);
  }

  /// A reader that keeps it open gets nothing more, which is as near as a plain file comes to sysfs's ENODEV.
  static void remove(const Path& file) {
    const UniqueFd fd(::open(file.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
    std::error_code ignored;
    std::filesystem::remove_all(file, ignored);
    if (fd) std::ignore = ::ftruncate(fd.get(), 0);
  }

  SystemResult<> write(const Node& node, const std::string& path, const Entry& entry) {
    std::string text = entry.read(node);
    if (entry.type == Entry::Type::file)
      text = faults_of(node, path, entry.gpu, Access::read).garbage.value_or(text);
    const auto known = written_.find(path);
    // Root can write over a setting, and that must not stand as if the driver had taken it.
    if (known != written_.end() && known->second == text &&
        (entry.writer == nullptr || read_attribute(root_ / path) == text))
      return {};
    const bool is_live = entry.reader != nullptr && entry.writer == nullptr;
    auto made = is_live && known != written_.end() && overwrite(root_ / path, known->second.size(), text)
                    ? SystemResult<>{}
                    : create(root_ / path, entry.type, text, is_live ? 0644 : 0444);
    return made.map([&] { written_[path] = text; });
  }

  /// A sensor stays one file while its value changes, as in sysfs, where a reader may keep it open. Blank
  /// lines make up a difference in length meanwhile, so that no reader sees a number cut short.
  static bool overwrite(const Path& file, std::size_t old_size, const std::string& text) {
    const UniqueFd fd(::open(file.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
    const auto put = [&](const std::string& bytes, std::size_t at) {
      return ::pwrite(fd.get(), bytes.data(), bytes.size(), static_cast<off_t>(at)) == std::ssize(bytes);
    };
    if (text.size() == old_size) return put(text, 0);
    if (text.size() > old_size)
      return put(std::string(text.size() - old_size, '\n'), old_size) && put(text, 0);
    return put(text + std::string(old_size - text.size(), '\n'), 0) &&
           ::ftruncate(fd.get(), static_cast<off_t>(text.size())) == 0;
  }

  SystemResult<> create(const Path& file, Entry::Type type, const std::string& text, mode_t mode) const {
    if (type == Entry::Type::file) return swap_in(file, text, mode);
    const int status =
        type == Entry::Type::folder ? ::mkdir(file.c_str(), 0755) : ::symlink(text.c_str(), file.c_str());
    if (status != 0 && errno != EEXIST) return last_error();
    return {};
  }

  /// The draft lies outside the tree, where no listing meets it. It is exchanged rather than
  /// renamed into place, because ext4 answers a rename over a file by writing it to disk.
  SystemResult<> swap_in(const Path& file, const std::string& text, mode_t mode) const {
    const Path draft = root_.native() + ".draft";
    ::unlink(draft.c_str());
    const UniqueFd fd(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!fd) return last_error();
    if (auto written = write_all(fd.get(), text); !written) return written;
    if (::renameat2(AT_FDCWD, draft.c_str(), AT_FDCWD, file.c_str(), RENAME_EXCHANGE) != 0 &&
        ::rename(draft.c_str(), file.c_str()) != 0)
      return last_error();
    ::unlink(draft.c_str());  // It is the old file now, which a reader that keeps it open must find gone.
    return {};
  }

  Path root_;
  const SharedNode& shared_;
  std::optional<std::uint32_t> shape_;
  double next_due_ = 0;
  Tree tree_;
  std::map<std::string, std::string> written_;
};

}  // namespace

Result<std::unique_ptr<Sysfs>> write_plain_files(const Path& root, const SharedNode& shared) {
  auto files = std::make_unique<PlainFiles>(root, shared);
  if (const auto written = files->refresh(); !written)
    return fail("cannot write the sysfs tree: " + written.error().text());
  return std::unique_ptr<Sysfs>(std::move(files));
}

}  // namespace gputare::sim::amdgpu
