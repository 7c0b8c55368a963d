"""Named sets of rows, each with the target that it must meet."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

from nonlin.bench import peers_suite
from nonlin.bench.case import KI, MI, Case, variants
from nonlin.bench.rows import SMOOTH, Mean, Row, both_passes

_SMOOTH = ("elu", "gelu", "gelu:tanh", "silu")


def _engine(threads: int) -> Iterator[Row]:
    def case(op: str, pass_name: str, dtype: str = "float32", size: int = 128 * KI) -> Case:
        return Case(op, pass_name, dtype, size, threads)

    selecting = ("hardshrink", "softshrink", "threshold")
    passes = ("forward", "backward")
    for dtype, ratio in (("float32", 1.3), ("bfloat16", 2.5)):
        yield from (
            Row(case(op, name, dtype), {"torch": ratio}) for op in _SMOOTH for name in passes
        )
    yield Row(case("prelu", "backward"), {"torch": 8})
    for size, targets in ((128 * KI, {"torch": 1.0}), (32 * MI, {"torch": 1.0, "copy": 0.9})):
        yield from (Row(case(op, name, size=size), targets) for op in selecting for name in passes)
    # In float32, which uses no lookup table. A tensor of this size is 16 times the limit.
    for op in (*_SMOOTH, "prelu", *selecting):
        yield Row(case(op, "all", size=4 * MI * threads), memory_limit=1)


def _catalogue(threads: int) -> Iterator[Row]:
    for dtype, least in (("float32", 2.5), ("bfloat16", 4)):
        mean = Mean(f"smooth ops, {dtype}, threads {threads}", "torch", least, 2 * len(SMOOTH))
        for case in both_passes(dtype, 128 * KI, threads):
            fused = case.op.family == "gated" or case.op.name == "softmax"
            targets = {"torch": 1.5 if fused and case.pass_name == "forward" else 1.0}
            yield Row(case, targets, mean=mean if case.variant in SMOOTH else None)


def _cuda(threads: int) -> Iterator[Row]:
    def rows(
        ops: Sequence[str], passes: Sequence[str], layout: str, targets: Mapping[str, float]
    ) -> Iterator[Row]:
        for op, name, dtype in itertools.product(ops, passes, ("float32", "float16", "bfloat16")):
            case = Case(op, name, dtype, 256 * MI, threads, layout, device="cuda").resolved()
            if case and case.op.family != "row":
                # Each graph takes seconds to compile, so a few rows stand for all.
                compiled = op in ("gelu", "silu", "prelu") and dtype != "float16"
                compiled &= layout == "contiguous" or (op, name) == ("gelu", "forward")
                yield Row(case, targets, compared=("torch.compile",) * compiled)

    both = ("forward", "backward")
    dense = {"copy": 0.95, "torch": 1.0}
    yield from rows(["prelu"], ["forward"], "contiguous", dense)
    yield from rows(["prelu"], ["backward"], "contiguous", dense | {"torch": 2})
    yield from rows([*_SMOOTH, "prelu"], ["double_backward"], "contiguous", {"torch": 2})
    for layout in ("transposed", "stride2"):
        yield from rows([*_SMOOTH, "softshrink"], both, layout, {"torch": 1.0})
    yield from rows([op for op in variants() if op != "prelu"], both, "contiguous", dense)


# Each gives its rows for a thread count.
SUITES: dict[str, Callable[[int], Iterator[Row]]] = {
    "engine": _engine,
    "catalogue": _catalogue,
    "peers": peers_suite.rows,
    "cuda": _cuda,
}
