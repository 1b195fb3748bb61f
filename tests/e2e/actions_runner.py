"""Runs action.yml's steps as GitHub's runner does, by its documented variables, files and commands."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

import pytest
from harness import PATIENCE, ROOT

yaml = pytest.importorskip("yaml", reason="PyYAML is not installed; Debian's package python3-yaml has it")

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
FILES = ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STEP_SUMMARY")


def assignments(text):
    block = re.compile(r"([\w-]+)<<(\S+)\n(.*?)\n\2\n", re.DOTALL)
    assert block.sub("", text) == ""
    return {name: value for name, _, value in block.findall(text)}


def annotations(log):
    """(level, title, message) of each command that the runner would obey."""
    found, resume = [], None
    for line in map(str.strip, re.split("[\r\n]", log)):
        if resume:
            resume = None if line == resume else resume
        elif line.startswith("::stop-commands::"):
            resume = f"::{line.split('::')[2]}::"
        elif line.startswith("::") or "##[" in line:
            level, title, message = re.fullmatch(r"::(\w+) title=([^:,]*)::(.*)", line).groups()
            found.append((level, unquote(title), unquote(message)))
    assert resume is None
    return found


@dataclass
class Step:
    code: int
    log: str
    outputs: dict
    summary: str

    def said(self, level):
        """The annotations of this level, as `title: message`."""
        found = annotations(self.log)
        return [f"{title.removeprefix('gputare: ')}: {text}" for kind, title, text in found if kind == level]


class Job:
    """The host's folder is the workspace, and its environment carries over from step to step."""

    def __init__(self, host, action_path=ROOT):
        self.host, self.action_path = host, action_path
        self.temp = host.folder / "runner temp"
        self.temp.mkdir(exist_ok=True)
        self.patience, self.while_judging = PATIENCE, lambda process: None
        host.env |= {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_WORKSPACE": str(host.folder),
            "RUNNER_TEMP": str(self.temp),
            "RUNNER_TOOL_CACHE": str(host.folder / "tool cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def use(self, **given):
        given = {name.replace("_", "-"): str(value) for name, value in given.items()}
        assert set(given) <= set(ACTION["inputs"])
        context = {f"inputs.{name}": spec.get("default", "") for name, spec in ACTION["inputs"].items()}
        context |= {f"inputs.{name}": value for name, value in given.items()}

        def expand(text):
            return re.sub(r"\$\{\{ (\S+) }}", lambda found: context.get(found[1], ""), text)

        log = summary = ""
        for step in ACTION["runs"]["steps"]:
            files = {name: self.temp / f"{step['id']}.{name}" for name in FILES}
            for file in files.values():
                file.write_text("")
            env = {name: expand(value) for name, value in step["env"].items()}
            env |= {name: str(file) for name, file in files.items()} | {
                "GITHUB_ACTION_PATH": str(self.action_path)
            }
            shell = [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", expand(step["run"])]
            folder = self.host.folder / expand(step.get("working-directory", "."))
            process = self.host.spawn(*shell, env=env, cwd=folder)
            if step["id"] == "judge":
                self.while_judging(process)
            out, err = process.communicate(timeout=self.patience)
            assert err == ""

            log += out
            summary += files["GITHUB_STEP_SUMMARY"].read_text()
            self.host.env |= assignments(files["GITHUB_ENV"].read_text())
            for added in files["GITHUB_PATH"].read_text().splitlines():
                self.host.env["PATH"] = f"{added}:{self.host.env['PATH']}"
            for name, value in assignments(files["GITHUB_OUTPUT"].read_text()).items():
                context[f"steps.{step['id']}.outputs.{name}"] = value
            if process.returncode != 0:
                break
        outputs = {name: expand(spec["value"]) for name, spec in ACTION["outputs"].items()}
        return Step(process.returncode, log, outputs, summary)
