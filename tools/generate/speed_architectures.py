"""The performance page's section on well-known models, from the files architectures*.json."""

from collections.abc import Sequence

from speed_results import Record, machine
from text import table

_SECTION = """\
## Architectures

Forward and backward after `patch(model, save_memory=True)`, at each model's real widths. A cell has
the speed beside stock PyTorch, in bold if it misses the target of at most {most:g} times the stock
time; the peak of the tensors in MiB, stock → patched; and the change in the bytes held for
backward. **That last figure is the one that carries over to a model of many layers.** The peak is
for the size in the second column, and a CPU times a smaller step:
[the method](benchmark.md#the-architectures-suite) says how to read both. The bytes repeat exactly,
but a speed can move by a tenth or more from run to run. Measured on
{machines}.

{table}
"""
_SETUPS = {
    (dtype, lora): dtype + ", LoRA" * lora
    for dtype in ("float32", "bfloat16")
    for lora in (False, True)
}


def _cell(row: Record | None) -> str:
    if row is None:
        return ""
    speed, peak, saved = f"{row['ratios']['torch']:.2f}×", row["peak_bytes"], row["saved_bytes"]
    change = round(100 * (saved["nonlin"] / saved["torch"] - 1))
    return "<br>".join(
        [
            speed if row["verdict"] == "met" else f"**{speed}, missed**",
            f"{peak['torch'] / 2**20:,.0f} → {peak['nonlin'] / 2**20:,.0f}",
            f"{change:+}%".replace("-", "−") if change else "0%",
        ]
    )


def section(files: Sequence[Record]) -> str:
    """Empty if nothing is recorded. Where files share a row, the last one gives it."""
    rows = [row for file in files for row in file["rows"] if "verdict" in row]
    if not rows:
        return ""
    models: dict[tuple[str, str], dict[tuple[str, bool], Record]] = {}
    for row in sorted(rows, key=lambda row: row["device"]):
        title = row["title"] + ", GPU" * (row["device"] == "cuda")
        size = f"{row['note']}; {row['weighed']:,} {row['unit']}"
        models.setdefault((title, size), {})[row["dtype"], row["lora"]] = row
    lines = [[*name, *(_cell(cells.get(key)) for key in _SETUPS)] for name, cells in models.items()]
    return _SECTION.format(
        most=rows[0]["most_time"],
        machines=" and ".join(dict.fromkeys(map(machine, files))),
        table=table(["Model", "Size", *_SETUPS.values()], lines),
    )
