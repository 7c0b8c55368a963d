"""Named sets of rows, each with the target that it must meet."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence

import nonlin
from nonlin_bench.kernels import peers_suite
from nonlin_bench.kernels.case import KI, MI, Case, variants
from nonlin_bench.kernels.rows import SMOOTH, Mean, Row, both_passes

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
    def cases(
        ops: Sequence[str], passes: Sequence[str], layout: str = "contiguous"
    ) -> Iterator[Case]:
        for op, name, dtype in itertools.product(ops, passes, ("float32", "float16", "bfloat16")):
            if case := Case(op, name, dtype, 256 * MI, threads, layout, device="cuda").resolved():
                yield case

    def family(*names: str) -> list[str]:
        return [op for op in variants() if nonlin.ops[op.partition(":")[0]].family in names]

    both = ("forward", "backward")
    dense = {"copy": 0.95, "torch": 1.0}
    for case in cases(["prelu"], ["backward"]):
        yield Row(case, dense | {"torch": 2}, group="`prelu` backward")
    for case in cases([*_SMOOTH, "prelu"], ["double_backward"]):
        yield Row(case, {"torch": 2}, group="double backward")
    for layout, of_a_copy in (("transposed", {"copy": 0.8}), ("stride2", {})):
        for case in cases([*_SMOOTH, "softshrink"], both, layout):
            yield Row(case, of_a_copy | {"torch": 1.0}, group="transposed and stride-2")
    for case in cases(family("pointwise", "weighted"), both):
        if (case.variant, case.pass_name) != ("prelu", "backward"):
            yield Row(case, dense, group="dense")
    for case in cases([op for op in family("row", "reduction") if ":" not in op], both):
        for columns in (128, KI, 4 * KI, 32 * KI, 128 * KI):
            if case.variant == "softmax" or columns == 4 * KI:
                long = dataclasses.replace(case, columns=columns)
                yield Row(long, {"copy": 0.9}, compared=("torch",), group="softmax")
    for case in cases(family("gated"), both):
        # PyTorch's glu is one kernel already. A graph takes seconds to compile, so one dtype stands
        # for all.
        targets = dense | {"torch": 1.0 if case.variant == "glu" else 1.5}
        level = {"torch.compile": 0.95} if case.dtype == "bfloat16" else {}
        yield Row(case, targets | level, group="gated")
    for case in cases(["gelu", "swiglu", "weighted_swiglu"], ["backward_and_value"]):
        yield Row(case, {"copy": 0.9}, group="backward and value")


# Each gives its rows for a thread count.
SUITES: dict[str, Callable[[int], Iterator[Row]]] = {
    "engine": _engine,
    "catalogue": _catalogue,
    "peers": peers_suite.rows,
    "cuda": _cuda,
}
