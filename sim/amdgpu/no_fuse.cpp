// Built in place of fuse.cpp where libfuse3 is absent.
#include "sim/amdgpu/sysfs.hpp"

namespace gputare::sim::amdgpu {

Result<std::unique_ptr<Sysfs>> mount_fuse(const std::filesystem::path& /*root*/, SharedNode& /*shared*/,
                                          bool /*for_other_users*/) {
  return fail("this gputare-sim was built without libfuse3", "install libfuse3-dev and build it again");
}

}  // namespace gputare::sim::amdgpu
