# shellcheck shell=bash
# Sourced by the other scripts: installs what they need.

# Downloaded tools and clang-tidy's stamps are kept here, and all checkouts share them.
cache_folder=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/gputare

build_packages=(g++ cmake make ninja-build pkg-config libfmt-dev libexpected-dev nlohmann-json3-dev
  libtomlplusplus-dev libboost-math-dev libpcre2-dev libmicrohttpd-dev libncurses-dev libjs-dygraphs libfuse3-dev fuse3)
# shellcheck disable=SC2034  # used by the scripts that source this one
test_packages=("${build_packages[@]}" ccache libgtest-dev libbenchmark-dev python3-pytest python3-pytest-xdist python3-jsonschema strace
  sudo util-linux git curl jq zsh groff-base chromium chromium-driver python3-selenium python3-pyte python3-pytest-benchmark
  python3-pytest-rerunfailures python3-yaml openssl iproute2)

# install_packages NAME...: by Debian's names. Elsewhere it lists them, and the build shows what is lacking.
install_packages() {
  if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Install your distribution's equivalents of: $*" >&2
    return
  fi
  local name missing=() sudo=()
  for name in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$name" 2>/dev/null | sort -u) == installed ]] ||
      missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Ask an administrator to run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    sudo=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${sudo[@]}" apt-get update -qq || echo "Some package lists could not be updated; trying with the others." >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# The tests start a Slurm and a Prometheus of their own, as root. Debian's packages also start and enable the
# system's, so they are installed unasked only where no init system runs, as in a container.
may_install_services() {
  [[ -n ${GPUTARE_INSTALL_SERVERS:-} ]] || { [[ ! -d /run/systemd/system ]] && ! runlevel &>/dev/null; }
}

install_servers() {
  ((EUID == 0)) || return 0
  if may_install_services; then
    install_packages slurmctld slurmd slurm-client munge prometheus
  elif ! command -v slurmctld >/dev/null || ! command -v prometheus >/dev/null; then
    echo "Tests that need Slurm or Prometheus are skipped. GPUTARE_INSTALL_SERVERS=1 installs both, and starts their services." >&2
  fi
}

# The tests start gVisor sandboxes of their own. The package is one program and starts no service, but not every
# release and architecture has it.
install_gvisor() {
  ! command -v runsc >/dev/null || return 0
  if apt-cache show runsc &>/dev/null; then
    install_packages runsc
  else
    echo "There is no package runsc here, so the tests under gVisor are skipped." >&2
  fi
}

# The tests start containers of their own, as root. Debian's podman also enables services, so it is installed unasked only
# where the servers are.
install_podman() {
  if ((EUID == 0)) && may_install_services; then
    install_packages podman crun
  fi
}

# without_conda CONSEQUENCE: says why install_from_conda failed, and what follows from that.
without_conda() {
  local cause="micromamba is not installed"
  ! command -v micromamba >/dev/null || cause="micromamba could not install from conda-forge"
  echo "$cause, so $1." >&2
}

# install_from_conda NAME PACKAGE...: prints the prefix. It fails where there is no micromamba.
install_from_conda() {
  local prefix=$cache_folder/$1
  shift
  if [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]]; then
    command -v micromamba >/dev/null || return 1
    echo "Installing $* from conda-forge" >&2
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || return 1
    echo "$*" >"$prefix/.packages"
  fi
  echo "$prefix"
}

# The tools that tests and benchmarks compare us with, and the real nvml.h.
export_peers() {
  if [[ -z ${GPUTARE_PEERS:-} ]] && ! GPUTARE_PEERS=$(install_from_conda peers cuda-nvml-dev gpustat nvidia-ml-py rocm-smi); then
    without_conda "the comparisons with nvml.h, gpustat and rocm-smi are skipped"
  fi
  export GPUTARE_PEERS
}

# Debian's pytest and its plugins are old, so the plugin is also tested with the newest, and in a notebook's kernel.
export_newest_pytest() {
  if ! GPUTARE_NEWEST_PYTEST=${GPUTARE_NEWEST_PYTEST:-$(install_from_conda pytest pytest pytest-benchmark \
    pytest-rerunfailures pytest-xdist ipykernel)}; then
    without_conda "the Python package is not tested with the newest pytest, nor in a notebook"
  fi
  export GPUTARE_NEWEST_PYTEST
}

# unpack_from_debian PACKAGE...: prints a folder with their files. Installed, they would bring libraries or services onto the host.
unpack_from_debian() {
  local folder=$cache_folder/$1
  if [[ ! -e $folder/.unpacked ]]; then
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq "$@" && printf '%s\n' ./*.deb | xargs -I {} dpkg -x {} . && touch .unpacked) >&2 || return 1
  fi
  echo "$folder"
}

# helm, etcd and Kubernetes itself. A kubelet's container runtime is needed only by the slow tests.
export_kubernetes() {
  if ! GPUTARE_KUBERNETES=${GPUTARE_KUBERNETES:-$(install_from_conda kubernetes kubernetes-helm kubernetes-server \
    kubernetes-client etcd)}; then
    without_conda "the Helm chart is not tested"
  fi
  export GPUTARE_KUBERNETES
  [[ -n ${GPUTARE_SLOW_TESTS:-} && -z ${GPUTARE_CONTAINERD:-} ]] || return 0
  if ! GPUTARE_CONTAINERD=$(unpack_from_debian containerd runc containernetworking-plugins); then
    echo "Without Debian's containerd, no kubelet is tried." >&2
  fi
  export GPUTARE_CONTAINERD
}

# The real compilers of the load's kernels, and the real headers of their runtimes. conda-forge has no HIP headers.
export_kernel_tools() {
  if ! GPUTARE_CUDA=${GPUTARE_CUDA:-$(install_from_conda cuda cuda-nvcc-tools cuda-nvdisasm cuda-cudart-dev)}; then
    without_conda "the PTX is not assembled"
  fi
  if ! GPUTARE_OLD_CUDA=${GPUTARE_OLD_CUDA:-$(install_from_conda old-cuda cuda-nvcc-tools=12.4)}; then
    without_conda "the PTX is not assembled as an older driver would"
  fi
  if ! GPUTARE_HIP=${GPUTARE_HIP:-$(install_from_conda hip hip-runtime-amd)}; then
    without_conda "the AMD kernels are not compiled"
  fi
  if ! GPUTARE_HIP_HEADERS=${GPUTARE_HIP_HEADERS:-$(unpack_from_debian libamdhip64-dev)}; then
    echo "Without Debian's libamdhip64-dev, our declarations of HIP are not checked." >&2
  fi
  export GPUTARE_CUDA GPUTARE_OLD_CUDA GPUTARE_HIP GPUTARE_HIP_HEADERS
}

# export_portable_toolchain MACHINE: a compiler for glibc 2.28 on x86_64 or aarch64, which need not be this host's.
export_portable_toolchain() {
  local platform=linux-${1/x86_64/64} name=portable-$1 libraries=()
  [[ $1 != "$(uname -m)" ]] || name=portable libraries=(pcre2 libmicrohttpd)
  GPUTARE_TOOLCHAIN=$(install_from_conda "$name" "gxx_$platform=14" "sysroot_$platform=2.28" fmt cpp-expected \
    nlohmann_json tomlplusplus libboost-headers ncurses "${libraries[@]}") && export GPUTARE_TOOLCHAIN GPUTARE_MACHINE=$1
}

# unpack_foreign_libraries MACHINE: prints a folder with Debian's PCRE2 and libmicrohttpd for another processor. apt keeps
# that architecture's lists in the folder, so the host's stay as they are.
unpack_foreign_libraries() {
  local folder=$cache_folder/libraries-$1 architecture=arm64 file
  [[ $1 == aarch64 ]] || architecture=amd64
  local apt=(apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o "Dir::Cache=$folder"
    -o "Dir::State::Lists=$folder/lists" -o Dir::State::status=/dev/null)
  if [[ ! -e $folder/.unpacked ]]; then
    mkdir -p "$folder/lists/partial"
    "${apt[@]}" update >&2 || echo "Some package lists could not be updated; trying with the others." >&2
    (cd "$folder" && "${apt[@]}" download libpcre2-dev libmicrohttpd-dev '?name(^libmicrohttpd12)') >&2 || return 1
    for file in "$folder"/*.deb; do dpkg -x "$file" "$folder" || return 1; done
    touch "$folder/.unpacked"
  fi
  echo "$folder"
}

# What makes a wheel, and checks it.
export_wheel_tools() {
  GPUTARE_WHEEL_TOOLS=$(install_from_conda wheel scikit-build-core python-build auditwheel) &&
    export GPUTARE_WHEEL_TOOLS
}

# build PRESET [CMAKE_ARGUMENT...]
build() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
  cmake --build --preset "$1" --parallel "$(nproc)"
}
