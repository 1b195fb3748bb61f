"""Our declarations of NVML, held against the real nvml.h.

Each declaration in the two headers becomes a static_assert. One that this file cannot read is an error, so
none can be added unchecked.
"""

import os
import platform
import re
import subprocess

import pytest
from harness import PATIENCE, ROOT, peer

FOLDER = ROOT / "src/driver/nvidia"
TYPES = (FOLDER / "nvml_types.hpp").read_text()
FUNCTIONS = (FOLDER / "nvml_functions.hpp").read_text()

PRELUDE = """
#include <cstddef>
#include <type_traits>
#include "driver/nvidia/nvml_functions.hpp"
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
using namespace gputare::nvidia::nvml;

// Ours<T> is how we must spell nvml.h's type T.
template <class T> struct Spelling { using type = T; };
template <class T> using Ours = typename Spelling<T>::type;
template <class T> requires (std::is_enum_v<T> && sizeof(T) == sizeof(unsigned))
struct Spelling<T> { using type = unsigned; };
template <class T> struct Spelling<T*> { using type = Ours<T>*; };
template <class T, std::size_t N> struct Spelling<T[N]> { using type = std::array<T, N>; };
template <class R, class... A> struct Spelling<R(A...)> { using type = Ours<R>(Ours<A>...); };
"""

NO_DECLARATION = re.compile(r"\s*(//.*|#pragma once|#include .*|namespace [\w:]+ \{|\}  // namespace .*)?")


def declarations(header):
    return [line.strip() for line in header.splitlines() if not NO_DECLARATION.fullmatch(line)]


def check(condition, name):
    return f'static_assert({condition}, "differs: {name}");'


def type_checks(header):
    ours = theirs = None
    for line in declarations(header):
        if found := re.fullmatch(r"using (\w+) = [^;]+; +// (\w+)", line):
            yield f"template <> struct Spelling<{found[2]}> {{ using type = {found[1]}; }};"
            yield check(f"sizeof({found[1]}) == sizeof({found[2]})", found[1])
        elif found := re.fullmatch(r"constexpr [\w ]+ (\w+) = [^;,]+; +// (\w+)", line):
            yield check(f"{found[1]} == static_cast<unsigned long long>({found[2]})", found[1])
        elif found := re.fullmatch(r"(?:struct|union) (\w+) \{ +// (\w+)", line):
            ours, theirs = found.groups()
            yield f"template <> struct Spelling<{theirs}> {{ using type = {ours}; }};"
            yield check(f"sizeof({ours}) == sizeof({theirs}) && alignof({ours}) == alignof({theirs})", ours)
        elif ours and (found := re.fullmatch(r"(?:[\w ]+|std::array<char, \d+>) (\w+);", line)):
            member, name = found[1], f"{ours}::{found[1]}"
            yield check(f"offsetof({ours}, {member}) == offsetof({theirs}, {member})", name)
            yield check(f"std::is_same_v<decltype({name}), Ours<decltype({theirs}::{member})>>", name)
        elif ours and line == "};":
            ours = theirs = None
        else:
            raise ValueError(f"cannot check: {line}")


def function_checks(header):
    body = re.fullmatch(r"struct Functions \{ void\* library; (.*); \};", " ".join(declarations(header)))
    if not body:
        raise ValueError("cannot check: something stands beside struct Functions")
    for member in body[1].split("; "):
        found = re.fullmatch(r'Function<[^>]*> (\w+)\{ ?library, \{((?:"\w+",? ?)+)\}\}', member)
        if not found:
            raise ValueError(f"cannot check: {member}")
        for symbol in re.findall(r"\w+", found[2]):
            pointer = f"decltype(Functions::{found[1]})::Pointer"
            yield check(f"std::is_same_v<{pointer}, Ours<decltype(&{symbol})>>", symbol)


def compile_checks(folder, types, functions):
    """The compiler's exit status and messages, with these texts as our two headers."""
    real = peer(f"targets/{'sbsa' if platform.machine() == 'aarch64' else 'x86_64'}-linux/include/nvml.h")
    headers = folder / "driver/nvidia"
    headers.mkdir(parents=True)
    (headers / "nvml_types.hpp").write_text(types)
    (headers / "nvml_functions.hpp").write_text(functions)
    source = folder / "checks.cpp"
    source.write_text("\n".join([PRELUDE, *type_checks(types), *function_checks(functions)]))
    includes = [f"-I{path}" for path in (folder, ROOT / "src", real.parent)]
    words = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-w", *includes, source]
    done = subprocess.run(words, capture_output=True, text=True, timeout=PATIENCE, check=False)
    return done.returncode, done.stderr


def test_every_declaration_equals_the_real_headers(tmp_path):
    assert compile_checks(tmp_path, TYPES, FUNCTIONS) == (0, "")


def test_each_kind_of_mistake_is_caught(tmp_path):
    types = (
        TYPES.replace("gpu_is_lost = 15", "gpu_is_lost = 14")
        .replace("  unsigned gpu;\n  unsigned memory;", "  unsigned memory;\n  unsigned gpu;")
        .replace("  int temperature;", "  unsigned temperature;")
        .replace("  unsigned decUtil;\n", "  unsigned decUtil;\n  unsigned decUtil2;\n")
        .replace("  int maxClockOffsetMHz;\n", "")
    )
    functions = FUNCTIONS.replace("ProcessUtilization*, unsigned*", "unsigned*, ProcessUtilization*")
    functions = functions.replace('"nvmlDeviceGetMemoryInfo_v2"', '"nvmlDeviceGetMemoryInfo"')
    code, messages = compile_checks(tmp_path, types, functions)
    assert code != 0
    assert set(re.findall(r"differs: ([\w:]+)", messages)) >= {
        "gpu_is_lost",
        "Utilization::gpu",
        "Temperature::temperature",
        "ProcessUtilization",
        "ClockOffset",
        "nvmlDeviceGetProcessUtilization",
        "nvmlDeviceGetMemoryInfo",
    }


@pytest.mark.parametrize(
    "line",
    [
        "constexpr unsigned unnamed = 1;",
        "enum Clock { sm = 1 };  // nvmlClockType_t",
        "#define SM 1",
        "int f();",
    ],
)
def test_a_declaration_that_cannot_be_checked_is_refused(line):
    with pytest.raises(ValueError, match="cannot check"):
        list(type_checks(f"{TYPES}\n{line}"))
    with pytest.raises(ValueError, match="cannot check"):
        list(function_checks(FUNCTIONS.replace("void* library;", f"void* library;\n{line}")))


def test_no_other_file_names_a_symbol_of_nvml():
    naming = [path.name for path in FOLDER.iterdir() if re.search(r'"nvml\w+"', path.read_text())]
    assert naming == ["nvml_functions.hpp"]
