"""The load's kernels under the real compilers, and its declarations against the real headers."""

import ctypes
import os
import re
import subprocess
import sys
from collections import Counter

import pytest
from harness import PATIENCE, ROOT, tool

pytestmark = pytest.mark.heavy

LOAD = ROOT / "src/node/load"
KERNELS = LOAD / "kernels"
PTX_FILES = sorted(path.name for path in KERNELS.glob("*.ptx") if path.name != "tally.ptx")
# A driver compiles as the ptxas of its own time does.
GPUS = {"GPUTARE_CUDA": [75, 80, 86, 89, 90, 100, 103, 120, 121], "GPUTARE_OLD_CUDA": [60, 70, 75, 80, 90]}


def execute(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=4 * PATIENCE, check=False)
    return done.returncode, done.stdout + done.stderr


def compile_cpp(*words):
    return execute(os.environ.get("CXX", "c++"), "-std=c++20", "-w", *words)


def assemble(folder, file, gpu, toolkit="GPUTARE_CUDA"):
    """ptxas's report, and the file that it wrote."""
    source, binary = folder / file, folder / f"{gpu}.cubin"
    tally = (KERNELS / "tally.ptx").read_text()
    source.write_text((KERNELS / file).read_text().replace('#include "tally.ptx"', tally))
    code, report = execute(tool(toolkit, "bin/ptxas"), "-v", f"-arch={gpu}", source, "-o", binary)
    assert code == 0, report
    return report, binary


@pytest.mark.parametrize("toolkit", GPUS)
@pytest.mark.parametrize("file", PTX_FILES)
def test_the_ptx_assembles_for_every_gpu_that_gets_it(tmp_path, file, toolkit):
    text = (KERNELS / file).read_text()
    assert text.isascii(), "the driver's JIT takes nothing else, even in a comment"
    target = re.search(r"^\.target sm_(\w+)", text, re.MULTILINE)[1]
    for gpu in [target] if target.endswith("a") else [gpu for gpu in GPUS[toolkit] if gpu >= int(target)]:
        report, _ = assemble(tmp_path, file, f"sm_{gpu}", toolkit)
        assert not re.search(r"warning|serializ|injected|[1-9]\d* bytes (spill|stack)", report), report
        if file in ("spin.ptx", "dram.ptx"):
            assert max(map(int, re.findall(r"Used (\d+) registers", report))) <= 32, "it cannot fill an SM"


def loops(folder, file, gpu):
    """The instructions of each loop in the machine code, shortest first."""
    code, listing = execute(tool("GPUTARE_CUDA", "bin/nvdisasm"), "-c", assemble(folder, file, gpu)[1])
    assert code == 0, listing
    instructions, labels, found = [], {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s+/\*\w+\*/\s+(?:@\S+ )?([^.\s;]+)(.*)", line):
            instructions.append(instruction[1])
            jump = re.search(r"\.L_\w+", instruction[2])
            if instruction[1] == "BRA" and jump and jump[0] in labels:
                found.append(instructions[labels[jump[0]] :])
    return sorted(found, key=len)


@pytest.mark.parametrize("gpu", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("file", "instruction"),
    [
        ("fp64.ptx", "DFMA"),
        ("fp32.ptx", "FFMA"),
        ("fp16.ptx", "HFMA2"),
        ("tensor_mma_k8.ptx", "HMMA"),
        ("tensor_mma_k16.ptx", "HMMA"),
    ],
)
def test_an_arithmetic_kernel_loops_over_little_but_its_own_instruction(tmp_path, file, instruction, gpu):
    hot = next(loop for loop in loops(tmp_path, file, gpu) if instruction in loop)
    assert hot.count(instruction) >= (0.5 if instruction == "HMMA" else 0.9) * len(hot), Counter(hot)


def test_wgmma_has_a_short_loop_of_its_own(tmp_path):
    hot = next(loop for loop in loops(tmp_path, "tensor_wgmma.ptx", "sm_90a") if "HGMMA" in loop)
    assert hot.count("HGMMA") >= len(hot) / 32, "one product lasts 128 cycles"


HIPRTC = """
import ctypes, sys
library, source, gpu, output = sys.argv[1:]
rtc, program, size = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_size_t()
text = open(source, "rb").read()
assert rtc.hiprtcCreateProgram(ctypes.byref(program), text, b"kernels.hip", 0, None, None) == 0
options = [b"-O3", b"-std=c++17", b"-Wall", f"--offload-arch={gpu}".encode()]
status = rtc.hiprtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
def fetch(what):
    getattr(rtc, f"hiprtcGet{what}Size")(program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value + 1)
    getattr(rtc, f"hiprtcGet{what}")(program, buffer)
    return buffer
print(fetch("ProgramLog").value.decode(), end="")
open(output, "wb").write(fetch("Code").raw)
sys.exit(status)
"""


@pytest.mark.parametrize("gpu", ["gfx90a", "gfx942", "gfx1100"])
def test_the_real_hiprtc_compiles_the_amd_kernels(tmp_path, gpu):
    library, output = tool("GPUTARE_HIP", "lib/libhiprtc.so"), tmp_path / "code"
    assert execute(sys.executable, "-c", HIPRTC, library, KERNELS / "kernels.hip", gpu, output) == (0, "")
    code = output.read_bytes()
    assert f"amdgcn-amd-amdhsa--{gpu}".encode() in code
    assert set(re.findall(rb"(\w+)\.kd\0", code)) == {
        b"spin",
        b"fp64",
        b"fp32",
        b"fp16",
        b"dram_fill",
        b"dram_copy",
    }


def test_the_amd_kernels_count_and_check_rightly_when_run_on_the_cpu(tmp_path):
    program = tmp_path / "kernels"
    assert compile_cpp(f"-I{ROOT / 'src'}", ROOT / "tests/e2e/hip_on_cpu.cc", "-o", program) == (0, "")
    round_of_64_threads = 64 * 4 * 1024 * 4
    assert execute(program)[1].splitlines() == [
        *(f"{name}: work {round_of_64_threads} wrong 0 threads 64" for name in ("fp64", "fp32", "fp16")),
        f"fp32 with a wrong factor: work {round_of_64_threads} wrong 64 threads 64",
        f"copy: work {70 * 32768} wrong 0 threads 0",
        f"copy back: work {4 * 32768} wrong 0 threads 0",
        f"copy of a flipped bit: work {4 * 32768} wrong 1 threads 0",
    ]


PRELUDE = """
#include <cstdint>
#include <type_traits>
using namespace gputare::load;

// Ours<T> is how we must spell the header's type T: its enums as numbers, and its handles as void*.
template <class T> struct Spelling { using type = T; };
template <class T> using Ours = typename Spelling<T>::type;
template <class T> requires (std::is_enum_v<T> && sizeof(T) == sizeof(unsigned))
struct Spelling<T> { using type = unsigned; };
template <class T> struct Spelling<T*> { using type = Ours<T>*; };
template <class T> requires (std::is_class_v<T> && !requires { sizeof(T); })
struct Spelling<T*> { using type = void*; };
template <class R, class... A> struct Spelling<R(A...)> { using type = Ours<R>(Ours<A>...); };
template <class R, class... A> R (*plain(R (*)(A...)))(A...);
"""

CUDA = """
#include <cuda.h>
template <> struct Spelling<CUuuid*> { using type = cuda::Uuid*; };
static_assert(sizeof(CUuuid) == sizeof(cuda::Uuid));
"""
HIP = """
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
// These two have templates beside them.
#define hipMalloc static_cast<hipError_t (*)(void**, size_t)>(hipMalloc)
#define hipHostMalloc static_cast<hipError_t (*)(void**, size_t, unsigned)>(hipHostMalloc)
"""


def differences(folder, api, header, real, include):
    """The names in `header` that the real one declares otherwise."""
    checks = []
    constants = re.findall(r"constexpr unsigned (\w+) = \d+; +// (\w+)", header)
    assert len(constants) == header.count("constexpr"), "a constant does not name its original"
    checks += [(theirs, f"{api}::{ours} == (std::uintptr_t)({theirs})") for ours, theirs in constants]
    for owner, body in re.findall(r"struct (\w+) \{(.*?)\n\};", header, re.DOTALL):
        members = re.findall(r"(\w+)\{\s*library,\s*\{([^}]+)\}\}", body)
        assert len(members) == body.count("Function<")
        for member, symbols in members:
            ours = f"decltype({api}::{owner}::{member})::Pointer"
            for name in re.findall(r"\w+", symbols):
                checks.append((name, f"std::is_same_v<{ours}, Ours<decltype(plain({name}))>>"))
    body = "".join(f'if (!({condition})) std::puts("{name}");\n' for name, condition in checks)
    (folder / "checks.cpp").write_text(f"{header}{PRELUDE}{real}#include <cstdio>\nint main() {{\n{body}}}")
    assert compile_cpp(
        f"-I{ROOT / 'src'}", f"-I{include}", folder / "checks.cpp", "-o", folder / "checks"
    ) == (0, "")
    return set(execute(folder / "checks")[1].split())


def with_two_mistakes(header):
    swapped = header.replace(
        "Function<std::size_t*, std::size_t*> memory_info", "Function<int*, int*> memory_info"
    )
    return swapped.replace("out_of_memory = 2", "out_of_memory = 3")


def test_cuda_is_declared_as_in_its_header_but_for_planted_mistakes(tmp_path):
    include = tool("GPUTARE_CUDA", "targets/*/include/cuda.h").parent
    header = with_two_mistakes((LOAD / "cuda_api.hpp").read_text())
    assert differences(tmp_path, "cuda", header, CUDA, include) == {
        "cuMemGetInfo_v2",
        "CUDA_ERROR_OUT_OF_MEMORY",
    }


def test_hip_is_declared_as_in_its_headers_but_for_planted_mistakes(tmp_path):
    include = tool("GPUTARE_HIP_HEADERS", "usr/include/hip").parent
    header = with_two_mistakes((LOAD / "hip_api.hpp").read_text())
    assert differences(tmp_path, "hip", header, HIP, include) == {"hipMemGetInfo", "hipErrorOutOfMemory"}


def test_the_real_hip_libraries_export_every_symbol():
    runtime, compiler = (
        ctypes.CDLL(tool("GPUTARE_HIP", f"lib/lib{name}.so")) for name in ("amdhip64", "hiprtc")
    )
    symbols = re.findall(r'"(hip\w+)"', (LOAD / "hip_api.hpp").read_text())
    assert len(symbols) > 20
    assert [name for name in symbols if not hasattr(compiler if "hiprtc" in name else runtime, name)] == []
