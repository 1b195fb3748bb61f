"""A program that takes nvbench's options and writes its log and its JSON, since nvbench itself needs CUDA.

As in nvbench, an option ahead of the first --benchmark is for all benchmarks, and a later one for the last.
"""

import copy
import itertools
import json
import os
import re
import sys
from pathlib import Path

from suite_case import perform

# Each axis has its name, its type, its flags and its values.
BENCHMARKS = {
    "copy": [["T{ct}", "type", "", ["I32", "F64"]], ["Block Size", "int64", "pow2", [64]]],
    "2d": [["Ratio", "float64", "", [1 / 3]], ["Shape", "string", "", ["1,2", "3,4"]]],
}
DEVICES = list(range(int(os.environ.get("DEVICES", "1"))))


def values_in(text):
    if re.fullmatch(r"\[[^\]]+,[^\]]+\]", text):
        return text[1:-1].split(",")
    return [re.fullmatch(r"\[?([^,\]:]+)\]?", text)[1]]


def apply(benchmark, flag, value):
    if flag in ("-d", "--devices"):
        benchmark["devices"] = [int(device) for device in values_in(value)]
    elif flag in ("-a", "--axis"):
        name, flags, values = re.fullmatch(r"([^\[:]+?)(?:\[(.*?)\])?=(.+)", value).groups("")
        (axis,) = (axis for axis in benchmark["axes"] if axis[0] == name)
        read = {"int64": int, "float64": float}.get(axis[1], str)
        axis[2:] = flags, [2 ** int(each) if flags == "pow2" else read(each) for each in values_in(values)]
    else:
        assert flag == "--min-samples", f"Unrecognized command-line argument: `{flag}`."
        benchmark["min_samples"] = int(value)


def parse(words):
    common, benchmarks, outputs = [], [], []

    def add(name):
        index = re.match(r"\d+", name)
        name = list(BENCHMARKS)[int(index[0])] if index else name
        axes = copy.deepcopy(BENCHMARKS[name])
        benchmarks.append({"name": name, "devices": DEVICES, "min_samples": 10, "axes": axes})
        for option in common:
            apply(benchmarks[-1], *option)

    pairs = [word for word in words if word != "--quiet"]
    for flag, value in zip(pairs[::2], pairs[1::2], strict=True):
        if flag in ("--json", "--jsonbin", "--csv", "--md", "--markdown"):
            outputs.append((flag, sys.stdout if value == "stdout" else Path(value).open("w")))  # noqa: SIM115
        elif flag in ("-b", "--benchmark"):
            add(value)
        elif benchmarks:
            apply(benchmarks[-1], flag, value)
        else:
            common.append((flag, value))
    for index in range(0 if benchmarks else len(BENCHMARKS)):
        add(str(index))
    if "--quiet" not in words and all(stream != sys.stdout for _, stream in outputs):
        outputs.append(("--md", sys.stdout))
    return benchmarks, outputs


def states_of(benchmark):
    axes = benchmark["axes"]
    for device, *values in itertools.product(benchmark["devices"], *(axis[3] for axis in axes)):
        name, axis_values = f"Device={device}", []
        for (axis, kind, flags, _), value in zip(axes, values, strict=True):
            shown = f"{value:.5g}" if kind == "float64" else value
            name += f" {axis}=2^{value.bit_length() - 1}" if flags == "pow2" else f" {axis}={shown}"
            axis_values.append({"name": axis, "type": kind.replace("type", "string"), "value": str(value)})
        yield {
            "name": name,
            "min_samples": benchmark["min_samples"],
            "device": device,
            "axis_values": axis_values,
            "summaries": None,
            "is_skipped": False,
        }


def main():
    benchmarks, outputs = parse(sys.argv[1:])

    def write(flags, text):
        for flag, stream in outputs:
            if flag in flags:
                print(text, file=stream, flush=True)

    def log(text):
        write(("--md", "--markdown"), text)

    for index, benchmark in enumerate(benchmarks):
        benchmark |= {"index": index, "states": list(states_of(benchmark))}
        benchmark["axes"] = [dict(zip(("name", "type", "flags"), a, strict=False)) for a in benchmark["axes"]]
    states = [(benchmark["name"], state) for benchmark in benchmarks for state in benchmark["states"]]
    log("# Log\n\n```")
    for number, (benchmark, state) in enumerate(states, 1):
        log(f"Run:  [{number}/{len(states)}] {benchmark} [{state['name']}]")
        result = perform(f"{benchmark}/{state['name']}")
        if result == "crash":
            os._exit(3)
        if result in ("fail", "skip"):
            reason = "Unexpected error: out of memory" if result == "fail" else "Not a conversion."
            log(f"{result.title()}: {reason}")
            state |= {"is_skipped": True, "skip_reason": reason}
            continue
        log(f"Pass: Cold: {result:.6f}ms GPU, 9.000000ms CPU, 0.50s total GPU, 0.60s total wall, 10x ")
        log("Pass: Batch: 8.000000ms GPU, 0.50s total GPU, 0.50s total wall, 12x")
        data = [{"name": "value", "type": "float64", "value": str(result / 1e3)}]
        state["summaries"] = [{"tag": "nv/cold/time/gpu/mean", "data": data}]
    log("```\n\n# Benchmark Results")
    write(
        ("--json", "--jsonbin"), json.dumps({"meta": {"argv": sys.argv}, "benchmarks": benchmarks}, indent=2)
    )
    write(("--csv",), "\n".join(f"{benchmark},{state['name']}" for benchmark, state in states))


if __name__ == "__main__":
    main()
