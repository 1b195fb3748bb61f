"""Our declarations of DCGM, held against its real headers where they are at hand."""

import os
from pathlib import Path

import pytest
from declarations import compile_source, function_checks, type_checks
from harness import ROOT

TYPES = (ROOT / "src/node/driver/nvidia/dcgm_types.hpp").read_text()
FUNCTIONS = (ROOT / "src/node/driver/nvidia/dcgm_functions.hpp").read_text()
PRELUDE = """
#include "node/driver/nvidia/dcgm_functions.hpp"
#include <dcgm_agent.h>
using namespace gputare::nvidia::dcgm;
"""


def test_every_declaration_names_its_original():
    assert len([*type_checks(TYPES), *function_checks(FUNCTIONS)]) > 50


def test_every_declaration_equals_the_real_headers(tmp_path):
    headers = Path(os.environ.get("GPUTARE_DCGM_HEADERS", "/usr/include"))
    if not (headers / "dcgm_agent.h").exists():
        pytest.skip("DCGM's headers are not installed; set GPUTARE_DCGM_HEADERS to its dcgmlib folder")
    assert compile_source(tmp_path, PRELUDE, TYPES, FUNCTIONS, headers) == (0, "")
