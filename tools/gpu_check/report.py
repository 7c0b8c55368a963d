"""The machine's description, and the report in Markdown."""

import importlib.metadata
import platform
import subprocess
import time
from collections.abc import Sequence
from typing import NamedTuple

from gpu_check.process import Outcome
from gpu_check.steps import cuda_tool

_PACKAGES = ("torch", "triton", "liger_kernel", "jax", "cupy", "numpy", "nanobind")
_LINES_OF_A_FAILURE = 300


class Card(NamedTuple):
    name: str
    capability: str
    memory: str
    driver: str


def _output(*command: str | None) -> str:
    if not command[0]:
        return ""
    try:
        arguments = list(map(str, command))
        return subprocess.check_output(arguments, stderr=subprocess.DEVNULL, text=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return ""


def find_card(index: str) -> Card | None:
    query = "--query-gpu=name,compute_cap,memory.total,driver_version"
    fields = _output("nvidia-smi", f"--id={index}", query, "--format=csv,noheader").split(",")
    return Card(*map(str.strip, fields)) if len(fields) == len(Card._fields) else None


def describe(card: Card | None, root: str) -> dict[str, str]:
    def line(word: str, *command: str | None) -> str:
        return next((each for each in _output(*command).splitlines() if word in each), "not found")

    # CuPy's distribution is named after its CUDA release.
    packages = {
        f"{name} {each.version}"
        for each in importlib.metadata.distributions()
        if (name := str(each.name).lower()).partition("-cuda1")[0] in _PACKAGES
        and not name.endswith(("-pjrt", "-plugin"))
    }
    return {
        "Date": time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        "Commit": line("", "git", "-C", root, "describe", "--always", "--dirty"),
        "Card": "{}, capability {}, {}, driver {}".format(*card) if card else "none",
        "nvcc": line("release", cuda_tool("nvcc"), "--version"),
        "compute-sanitizer": line("Version", cuda_tool("compute-sanitizer"), "--version"),
        "Compiler": line("", "c++", "--version"),
        "CMake": line("version", "cmake", "--version"),
        "Python": ", ".join([platform.python_version(), *sorted(packages)]),
    }


def succeeded(outcomes: Sequence[Outcome], rehearsal: bool) -> bool:
    excused = ("memcheck", "racecheck") if rehearsal else ()
    return all(each.verdict == "passed" or each.name in excused for each in outcomes)


def table(outcomes: Sequence[Outcome]) -> list[str]:
    return [f"| {o.name} | {o.verdict} | {o.seconds:.0f} s | {o.summary} |" for o in outcomes]


def markdown(
    facts: dict[str, str], outcomes: Sequence[Outcome], rehearsal: bool, pending: Sequence[str]
) -> str:
    lines = ["# nonlin's GPU check", ""]
    if rehearsal:
        lines += ["**A rehearsal: no GPU ran.** The CPU stood in, so no figure is a GPU's.", ""]
    if pending:
        lines += [f"**Unfinished:** {', '.join(pending)} had yet to end.", ""]
    else:
        lines += [f"Verdict: **{'passed' if succeeded(outcomes, rehearsal) else 'failed'}**", ""]
    lines += [f"- {name}: {value}" for name, value in facts.items()]
    lines += ["", "| Step | Verdict | Time | Summary |", "|---|---|--:|---|", *table(outcomes)]
    for each in outcomes:
        output = each.output.splitlines()
        if each.name not in ("benchmark", "end-to-end", "head", "architectures"):
            # What a passing run of pytest skipped is worth knowing.
            skips = [line for line in output if line.startswith("SKIPPED")]
            output = skips if each.verdict == "passed" else output[-_LINES_OF_A_FAILURE:]
        if output:
            lines += ["", f"## {each.name}", "", "````", *output, "````"]
    return "\n".join(lines) + "\n"
