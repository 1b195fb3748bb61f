#include "sim/amdgpu/live_files.hpp"

#include <cerrno>

namespace gputare::sim::amdgpu {
namespace {

tl::unexpected<SystemError> error(int code) { return tl::make_unexpected(SystemError{code}); }

}  // namespace

const Entry* LiveFiles::find(const std::string& path) {
  if (shape_ != shared_.shape()) {
    shape_ = shared_.shape();
    tree_ = build_tree(shared_.last_written());
  }
  const auto found = tree_.find(path);
  return found == tree_.end() ? nullptr : &found->second;
}

Faults LiveFiles::faults(const std::string& path, Access access) {
  const Entry* entry = find(path);
  return entry == nullptr ? Faults{} : faults_of(shared_.last_written(), path, entry->gpu, access);
}

bool LiveFiles::is_writable(const Entry& entry, unsigned uid) const {
  return entry.writer != nullptr && shared_.last_written().driver.obeys(uid);
}

SystemResult<> LiveFiles::check(const std::string& path, Access access) {
  const Entry* entry = find(path);
  if (entry == nullptr) return error(ENODEV);
  if (const auto code = faults(path, access).code) return error(*code);
  if (!entry->gated) return {};
  const Node& node = shared_.last_written();
  if (const Event* reset = node.condition(EventKind::reset, *entry->gpu)) return error(reset->code);
  // A write wakes the GPU, and a read does not.
  const Event* asleep = node.condition(EventKind::suspend, *entry->gpu);
  if (asleep != nullptr && access == Access::read) return error(asleep->code);
  return {};
}

SystemResult<std::vector<std::string>> LiveFiles::list(const std::string& folder) {
  if (find(folder) == nullptr) return error(ENOENT);
  return check(folder, Access::read).map([&] {
    const std::string prefix = folder.empty() ? "" : folder + '/';
    std::vector<std::string> names;
    for (auto next = tree_.upper_bound(prefix); next != tree_.end() && next->first.starts_with(prefix);
         ++next) {
      if (next->first.find('/', prefix.size()) == std::string::npos)
        names.push_back(next->first.substr(prefix.size()));
    }
    return names;
  });
}

SystemResult<std::string> LiveFiles::read(const std::string& path) {
  return check(path, Access::read).map([&] {
    const std::string text = find(path)->read(shared_.read().value());
    return faults(path, Access::read).garbage.value_or(text);
  });
}

SystemResult<> LiveFiles::write(const std::string& path, std::string_view text) {
  if (auto checked = check(path, Access::write); !checked || faults(path, Access::write).ignore)
    return checked;
  const Entry entry = *find(path);
  int code = 0;
  shared_.write([&](Node& node) { code = entry.writer(node, *entry.gpu, text); });
  if (code != 0) return error(code);
  return {};
}

}  // namespace gputare::sim::amdgpu
