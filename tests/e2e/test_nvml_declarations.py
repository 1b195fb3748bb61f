"""Our declarations of NVML, held against the real nvml.h."""

import platform
import re

import pytest
from declarations import compile_source, function_checks, type_checks
from harness import ROOT, peer

pytestmark = pytest.mark.heavy

FOLDER = ROOT / "src/node/driver/nvidia"
TYPES = (FOLDER / "nvml_types.hpp").read_text()
FUNCTIONS = (FOLDER / "nvml_functions.hpp").read_text()

PRELUDE = """
#include "node/driver/nvidia/nvml_functions.hpp"
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
using namespace gputare::nvidia::nvml;
"""


def compile_checks(folder, types, functions):
    """The compiler's exit status and messages, with these texts as our two headers."""
    real = peer(f"targets/{'sbsa' if platform.machine() == 'aarch64' else 'x86_64'}-linux/include/nvml.h")
    headers = folder / "node/driver/nvidia"
    headers.mkdir(parents=True)
    (headers / "nvml_types.hpp").write_text(types)
    (headers / "nvml_functions.hpp").write_text(functions)
    return compile_source(folder, PRELUDE, types, functions, real.parent)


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
