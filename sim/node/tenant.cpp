#include "sim/node/tenant.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "sim/model/identity.hpp"

namespace gputare::sim {
namespace {

constexpr const char* tenant_variable = "GPUTARE_SIM_TENANT";

[[noreturn]] void become_tenant(const Client& tenant, int socket, const std::vector<UniqueFd>& devices) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(socket, STDIN_FILENO);
  for (const UniqueFd& device : devices) ::fcntl(device.get(), F_SETFD, 0);
  // A stranger's process has none of the user's environment, but this one must still load.
  std::string mark = std::string(tenant_variable) + "=1";
  std::string libraries = "LD_LIBRARY_PATH=" + environment_variable("LD_LIBRARY_PATH").value_or("");
  const std::array<char*, 3> environment{mark.data(), libraries.data(), nullptr};
  ::execle("/proc/self/exe", tenant.name.c_str(), nullptr, environment.data());
  ::_exit(EXIT_FAILURE);
}

}  // namespace

std::vector<UniqueFd> open_devices(const Folder& folder, const Node& node, GpuSet gpus) {
  std::vector<UniqueFd> devices;
  const auto open = [&](const Path& file) { devices.emplace_back(::open(file.c_str(), O_RDWR | O_CLOEXEC)); };
  if (node.driver.vendor == Vendor::amd) {
    open(folder.kfd_device());
    return devices;
  }
  for (unsigned gpu = 0; gpu < node.gpu_count(); ++gpu) {
    if (gpus.has(gpu)) open(folder.nvidia_device(device_minor(node, gpu)));
  }
  return devices;
}

Result<TenantProcess> spawn_tenant(const Folder& folder, const Node& node, const Client& tenant) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return fail("cannot start a tenant: " + last_error().value().text());
  UniqueFd ours(ends[0]);
  UniqueFd theirs(ends[1]);
  const pid_t pid = ::fork();
  if (pid < 0) return fail("cannot start a tenant: " + last_error().value().text());
  if (pid == 0) become_tenant(tenant, theirs.get(), open_devices(folder, node, tenant.gpus));
  theirs.reset();
  char ready = 0;
  if (TEMP_FAILURE_RETRY(::read(ours.get(), &ready, 1)) == 1) return TenantProcess{pid, std::move(ours)};
  ::waitpid(pid, nullptr, 0);
  return fail("a tenant's process ended as it started");
}

bool is_tenant_process() { return environment_variable(tenant_variable).has_value(); }

int be_tenant(const Path& name) {
  ::prctl(PR_SET_NAME, name.filename().c_str());
  char byte = 0;
  if (::write(STDIN_FILENO, &byte, 1) != 1) return EXIT_FAILURE;
  return TEMP_FAILURE_RETRY(::read(STDIN_FILENO, &byte, 1)) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace gputare::sim
