// The tree as a FUSE file system. The low-level interface lets an answer wait, so one thread serves
// every reader while some of them hang.
#define FUSE_USE_VERSION 31
#include <fcntl.h>
#include <fuse_lowlevel.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <deque>
#include <functional>
#include <list>

#include "sim/amdgpu/live_files.hpp"
#include "sim/amdgpu/sysfs.hpp"

namespace gputare::sim::amdgpu {
namespace {

/// A path keeps its inode for ever, so the kernel may remember names. Whether the path exists
/// just now is asked at every open and stat.
constexpr double name_cache_seconds = 3600;
constexpr off_t attribute_size = 4096;

class Fuse final : public Sysfs {
 public:
  explicit Fuse(SharedNode& shared) : shared_(shared), files_(shared) {}
  Fuse(const Fuse&) = delete;
  Fuse& operator=(const Fuse&) = delete;
  ~Fuse() override {
    if (session_ != nullptr) fuse_session_destroy(session_);
    std::free(message_.mem);
  }

  bool mount(const Path& root, bool for_other_users) {
    std::string program = "gputare-sim";
    std::string options = for_other_users ? "-ofsname=gputare-sim,allow_other" : "-ofsname=gputare-sim";
    std::array words{program.data(), options.data()};
    fuse_args arguments{static_cast<int>(words.size()), words.data(), 0};
    fuse_lowlevel_ops operations{};
    operations.init = cache_links;
    operations.lookup = forward<&Fuse::lookup>;
    operations.getattr = forward<&Fuse::getattr>;
    operations.readlink = forward<&Fuse::readlink>;
    operations.access = forward<&Fuse::access>;
    operations.open = forward<&Fuse::open>;
    operations.read = forward<&Fuse::read>;
    operations.write = forward<&Fuse::write>;
    operations.release = operations.releasedir = forward<&Fuse::release>;
    operations.opendir = forward<&Fuse::opendir>;
    operations.readdir = forward<&Fuse::readdir>;
    session_ = fuse_session_new(&arguments, &operations, sizeof operations, this);
    fuse_opt_free_args(&arguments);
    if (session_ == nullptr || fuse_session_mount(session_, root.c_str()) != 0) return false;
    return ::fcntl(descriptor(), F_SETFL, O_NONBLOCK) == 0 && ::fcntl(descriptor(), F_SETFD, FD_CLOEXEC) == 0;
  }

  bool can_show(const Event& /*event*/) const override { return true; }

  void serve() override {
    if (fuse_session_receive_buf(session_, &message_) > 0) fuse_session_process_buf(session_, &message_);
    last_served_ = shared_.now();
    waiting_.remove_if([&](const Waiting& waiting) { return try_to_finish(waiting); });
  }

  int descriptor() const override {
    return fuse_session_exited(session_) != 0 ? -1 : fuse_session_fd(session_);
  }

  std::optional<double> next_due() const override {
    std::optional<double> first;
    for (const Waiting& waiting : waiting_) {
      if (waiting.due > last_served_) first = std::min(waiting.due, first.value_or(waiting.due));
    }
    return first;
  }

 private:
  /// An access that has yet to be answered.
  struct Waiting {
    fuse_req_t request;
    std::string path;
    Access access;
    double due;
    std::function<void()> finish;
  };

  /// What an open file or folder held when it was last read from its start.
  struct Snapshot {
    std::string text;
    std::vector<std::string> names;
  };

  template <auto Method, class... Arguments>
  static void forward(fuse_req_t request, Arguments... arguments) {
    (static_cast<Fuse*>(fuse_req_userdata(request))->*Method)(request, arguments...);
  }

  static void cache_links(void* /*self*/, [[maybe_unused]] fuse_conn_info* connection) {
#ifdef FUSE_CAP_CACHE_SYMLINKS
    connection->want |= connection->capable & FUSE_CAP_CACHE_SYMLINKS;
#endif
  }

  const std::string& path_of(fuse_ino_t inode) const { return paths_[inode - FUSE_ROOT_ID]; }

  std::string child_of(fuse_ino_t folder, const std::string& name) const {
    return folder == FUSE_ROOT_ID ? name : path_of(folder) + '/' + name;
  }

  bool may_write(fuse_req_t request, const Entry& entry) const {
    return files_.is_writable(entry, fuse_req_ctx(request)->uid);
  }

  std::optional<struct stat> status_of(const std::string& path) {
    const Entry* entry = files_.find(path);
    if (entry == nullptr) return std::nullopt;
    const auto [known, is_new] = inodes_.try_emplace(path, FUSE_ROOT_ID + paths_.size());
    if (is_new) paths_.push_back(path);
    struct stat status{};
    status.st_ino = known->second;
    status.st_nlink = 1;
    status.st_uid = ::getuid();
    status.st_gid = ::getgid();
    status.st_size =
        entry->type == Entry::Type::link ? static_cast<off_t>(entry->text.size()) : attribute_size;
    status.st_mode = files_.is_writable(*entry, 0) ? S_IFREG | 0644 : S_IFREG | 0444;
    if (entry->type == Entry::Type::folder) status.st_mode = S_IFDIR | 0755;
    if (entry->type == Entry::Type::link) status.st_mode = S_IFLNK | 0777;
    return status;
  }

  void when_due(fuse_req_t request, fuse_ino_t inode, Access access, std::function<void()> finish) {
    const double due = shared_.now() + files_.faults(path_of(inode), access).delay_seconds;
    waiting_.push_back({request, path_of(inode), access, due, std::move(finish)});
  }

  bool try_to_finish(const Waiting& waiting) {
    const Faults faults = files_.faults(waiting.path, waiting.access);
    if (!faults.hang && waiting.due <= last_served_) {
      waiting.finish();
      return true;
    }
    if (faults.unkillable || fuse_req_interrupted(waiting.request) == 0) return false;
    fuse_reply_err(waiting.request, EINTR);
    return true;
  }

  int lookup(fuse_req_t request, fuse_ino_t folder, const char* name) {
    const auto status = status_of(child_of(folder, name));
    if (!status) return fuse_reply_err(request, ENOENT);
    const fuse_entry_param entry{.ino = status->st_ino, .attr = *status, .entry_timeout = name_cache_seconds};
    return fuse_reply_entry(request, &entry);
  }

  int getattr(fuse_req_t request, fuse_ino_t inode, fuse_file_info* /*file*/) {
    const auto status = status_of(path_of(inode));
    return status ? fuse_reply_attr(request, &*status, 0) : fuse_reply_err(request, ENOENT);
  }

  int readlink(fuse_req_t request, fuse_ino_t inode) {
    const Entry* entry = files_.find(path_of(inode));
    return entry != nullptr ? fuse_reply_readlink(request, entry->text.c_str())
                            : fuse_reply_err(request, ENOENT);
  }

  int access(fuse_req_t request, fuse_ino_t inode, int wanted) {
    const Entry* entry = files_.find(path_of(inode));
    if (entry == nullptr) return fuse_reply_err(request, ENOENT);
    return fuse_reply_err(request, (wanted & W_OK) != 0 && !may_write(request, *entry) ? EACCES : 0);
  }

  int open(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
    const Entry* entry = files_.find(path_of(inode));
    if (entry == nullptr) return fuse_reply_err(request, ENOENT);
    if ((file->flags & O_ACCMODE) != O_RDONLY && !may_write(request, *entry))
      return fuse_reply_err(request, EACCES);
    file->direct_io = 1;
    file->fh = ++last_handle_;
    return fuse_reply_open(request, file);
  }

  static int reply_from(const Snapshot& snapshot, fuse_req_t request, std::size_t size, off_t offset) {
    const std::size_t start = std::min(snapshot.text.size(), static_cast<std::size_t>(offset));
    return fuse_reply_buf(request, snapshot.text.data() + start,
                          std::min(size, snapshot.text.size() - start));
  }

  void read(fuse_req_t request, fuse_ino_t inode, std::size_t size, off_t offset, fuse_file_info* file) {
    if (offset > 0) {
      reply_from(snapshots_[file->fh], request, size, offset);
      return;
    }
    when_due(request, inode, Access::read, [=, this, handle = file->fh] {
      const auto text = files_.read(path_of(inode));
      if (!text) return fuse_reply_err(request, text.error().code);
      snapshots_[handle].text = *text;
      return reply_from(snapshots_[handle], request, size, 0);
    });
  }

  void write(fuse_req_t request, fuse_ino_t inode, const char* data, std::size_t size, off_t /*offset*/,
             fuse_file_info* /*file*/) {
    when_due(request, inode, Access::write, [=, this, text = std::string(data, size)] {
      const auto written = files_.write(path_of(inode), text);
      return written ? fuse_reply_write(request, size) : fuse_reply_err(request, written.error().code);
    });
  }

  void opendir(fuse_req_t request, fuse_ino_t inode, fuse_file_info* file) {
    when_due(request, inode, Access::read, [=, this, opened = *file]() mutable {
      const auto names = files_.list(path_of(inode));
      if (!names) return fuse_reply_err(request, names.error().code);
      opened.fh = ++last_handle_;
      snapshots_[opened.fh].names = *names;
      return fuse_reply_open(request, &opened);
    });
  }

  int readdir(fuse_req_t request, fuse_ino_t inode, std::size_t size, off_t offset, fuse_file_info* file) {
    const std::vector<std::string>& names = snapshots_[file->fh].names;
    std::vector<char> buffer(size);
    std::size_t used = 0;
    for (auto index = static_cast<std::size_t>(offset); index < names.size(); ++index) {
      const auto status = status_of(child_of(inode, names[index]));
      if (!status) continue;
      const std::size_t needed =
          fuse_add_direntry(request, buffer.data() + used, size - used, names[index].c_str(), &*status,
                            static_cast<off_t>(index + 1));
      if (needed > size - used) break;
      used += needed;
    }
    return fuse_reply_buf(request, buffer.data(), used);
  }

  int release(fuse_req_t request, fuse_ino_t /*inode*/, fuse_file_info* file) {
    snapshots_.erase(file->fh);
    return fuse_reply_err(request, 0);
  }

  SharedNode& shared_;
  LiveFiles files_;
  fuse_session* session_ = nullptr;
  fuse_buf message_{};
  std::deque<std::string> paths_{""};
  std::map<std::string, fuse_ino_t> inodes_{{"", FUSE_ROOT_ID}};
  std::map<std::uint64_t, Snapshot> snapshots_;
  std::uint64_t last_handle_ = 0;
  std::list<Waiting> waiting_;
  double last_served_ = 0;
};

}  // namespace

Result<std::unique_ptr<Sysfs>> mount_fuse(const Path& root, SharedNode& shared, bool for_other_users) {
  auto fuse = std::make_unique<Fuse>(shared);
  if (!fuse->mount(root, for_other_users)) {
    return fail("FUSE cannot be mounted here",
                "it needs access to /dev/fuse, and root or fusermount3 (package fuse3)");
  }
  return std::unique_ptr<Sysfs>(std::move(fuse));
}

}  // namespace gputare::sim::amdgpu
