"""The GPU's part of the performance page, from the `cuda` suite's results."""

import json
import statistics
from pathlib import Path

from speed_results import CUDA_FILE, Record
from text import table

_RUNNERS = ("copy", "torch", "torch.compile")
_DTYPES = ("float32", "float16", "bfloat16")
_LEGEND = """\
Each row has 2²⁸ elements. A cell gives nonlin's GB/s over the pass's least traffic, and then its
speed as a multiple of a device copy's, of PyTorch eager's and, where timed, of torch.compile's. A
bold figure misses its [target](benchmark.md#on-a-gpu).
"""


def _misses(record: Record, runner: str) -> bool:
    return bool(record["ratios"].get(runner, 0) < record["targets"].get(runner, 0))


def _summary(records: list[Record]) -> str:
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in records:
        width = "float32" if record["dtype"] == "float32" else "16-bit"
        groups.setdefault((record["group"], width), []).append(record)

    def spread(members: list[Record], runner: str) -> str:
        ratios = [each["ratios"][runner] for each in members if runner in each["ratios"]]
        if not ratios:
            return ""
        mean = f"{statistics.geometric_mean(ratios):.2f}×"
        return f"{mean} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios[1:] else mean

    rows = [
        [
            *label,
            *(spread(members, runner) for runner in _RUNNERS),
            f"{sum(each['verdict'] == 'met' for each in members)} of {len(members)}",
        ]
        for label, members in groups.items()
    ]
    return table(["Rows", "Dtype", "Copy", "PyTorch", "torch.compile", "Rows on target"], rows)


def _cell(record: Record) -> str:
    ratios = (
        f"**{ratio:.2f}**" if _misses(record, runner) else f"{ratio:.2f}"
        for runner in _RUNNERS
        if (ratio := record["ratios"].get(runner))
    )
    bandwidth = record["bytes_per_element"] / record["ns_per_element"]["nonlin"]
    return f"{bandwidth:.0f}: {', '.join(ratios)}"


def _every_row(records: list[Record]) -> str:
    lines: dict[tuple[str, ...], dict[str, str]] = {}
    for record in records:
        shape = f"{record['columns']} columns" if "columns" in record else record["layout"]
        label = (f"`{record['op']}`", record["pass"].replace("_", " "), shape)
        lines.setdefault(label, {})[record["dtype"]] = _cell(record)
    rows = [[*label, *(cells.get(d, "") for d in _DTYPES)] for label, cells in lines.items()]
    return table(["Op", "Pass", "Layout", *_DTYPES], rows)


def sections(directory: Path) -> list[str]:
    path = directory / CUDA_FILE
    if not path.exists():
        return []
    document = json.loads(path.read_text(encoding="utf-8"))
    setting = (
        f"Measured on an {document['nonlin']['cuda']} with PyTorch {document['peers']['torch']}, "
        "by [the GPU check](cuda.md#the-gpu-check).\nThe first table has geometric means and "
        "ranges. [CUDA](cuda.md#speed) says what bounds the slow rows.\n"
    )
    records = document["rows"]
    return ["## On a GPU\n", setting, _summary(records), _LEGEND, _every_row(records)]
