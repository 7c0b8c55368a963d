"""Named sets of rows, each with the target that it must meet."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from nonlin.bench.case import KI, MI, Case


@dataclass(frozen=True)
class Row:
    case: Case
    # The least speed, as a multiple of the named runner's.
    targets: Mapping[str, float] = field(default_factory=dict)
    # If set, the row measures memory and not time: MiB per thread, beyond inputs and outputs.
    memory_limit: float | None = None


def _engine(threads: int) -> Iterator[Row]:
    def case(op: str, pass_name: str, dtype: str = "float32", size: int = 128 * KI) -> Case:
        return Case(op, pass_name, dtype, size, threads)

    smooth = ("elu", "gelu", "gelu:tanh", "silu")
    selecting = ("hardshrink", "softshrink", "threshold")
    passes = ("forward", "backward")
    for dtype, ratio in (("float32", 1.3), ("bfloat16", 2.5)):
        yield from (
            Row(case(op, name, dtype), {"torch": ratio}) for op in smooth for name in passes
        )
    yield Row(case("prelu", "backward"), {"torch": 8})
    for size, targets in ((128 * KI, {"torch": 1.0}), (32 * MI, {"torch": 1.0, "copy": 0.9})):
        yield from (Row(case(op, name, size=size), targets) for op in selecting for name in passes)
    # In float32, which uses no lookup table. A tensor of this size is 16 times the limit.
    for op in (*smooth, "prelu", *selecting):
        yield Row(case(op, "all", size=4 * MI * threads), memory_limit=1)


# Each gives its rows for a thread count.
SUITES: dict[str, Callable[[int], Iterator[Row]]] = {"engine": _engine}
