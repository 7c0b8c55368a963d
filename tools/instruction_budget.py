"""How many instructions an element may take, and which kernels are known to take more."""

from collections.abc import Iterator, Mapping

from instruction_count import Hot

# What an H200 hides behind an element's memory traffic, by its bytes. See docs/cuda.md.
_BUDGETS = {4: 31, 6: 38, 8: 54}
_PER_FURTHER_BYTE = 54 / 8
_TRANSPOSED_SPEED = 0.8  # Its target, as a share of a copy's.

_COLUMNS = [(name, size) for name in ("Forward", "Backward") for size in (2, 4)]
# By row of the table, the columns that may be over budget.
_16_BITS = ("forward 16", "backward 16")
_ALL = (*_16_BITS, "forward 32", "backward 32")
_EXCUSED = {
    # A weight's gradient needs float32 arithmetic.
    **{
        f"{gate}, weighted": ("backward 16",)
        for gate in ("GeluErf", "GeluTanh", "SigmoidGlu", "ClampedSwiglu")
    },
    # These have no shorter formula for 16 bits, and most load several weights.
    "Dyt": _ALL,
    "Snake": _ALL,
    "SnakeBeta": _ALL,
    "Xielu": (*_16_BITS, "forward 32"),
    "Sine": _16_BITS,
    "Sine, transposed": _16_BITS,
    # Their float32 formulas leave no room for the transposing.
    "Mish, transposed": ("backward 32",),
    "Softplus, transposed": ("forward 32",),
}


def budget(kernel: Hot) -> float:
    traffic = (kernel.inputs + kernel.outputs) * kernel.size
    dense = _BUDGETS.get(traffic, traffic * _PER_FURTHER_BYTE)
    return dense / _TRANSPOSED_SPEED if kernel.layout == "transposed" else dense


def _row(kernel: Hot) -> str:
    return kernel.formula + ", transposed" * (kernel.layout == "transposed")


def _column(pass_name: str, size: int) -> str:
    return f"{pass_name.lower()} {8 * size}"


def faults(counts: Mapping[Hot, float]) -> Iterator[str]:
    for kernel, count in counts.items():
        row, column = _row(kernel), _column(kernel.pass_name, kernel.size)
        # A path that could not be counted is NaN, and fails too.
        if not count <= budget(kernel) and column not in _EXCUSED.get(row, ()):
            yield f"{row}, {column}: {count:.1f} instructions an element, over {budget(kernel):g}"


def table(counts: Mapping[Hot, float]) -> Iterator[str]:
    cells = {
        (_row(k), k.pass_name, k.size): f"{count:.1f}/{budget(k):.0f}" + " !"[count > budget(k)]
        for k, count in counts.items()
    }
    yield "Instructions per element, and their budget. A ! marks those over it."
    yield " " * 34 + "".join(f"{_column(*column):>12} " for column in _COLUMNS).rstrip()
    for row in sorted(set(map(_row, counts))):
        yield (f"{row:34}" + "".join(f"{cells.get((row, *c), ''):>13}" for c in _COLUMNS)).rstrip()
