"""Named sets of rows, each with the target that it must meet."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from nonlin.bench.case import KI, MI, Case, variants

_SMOOTH = ("elu", "gelu", "gelu:tanh", "silu")
_ALL_SMOOTH = (
    *_SMOOTH,
    *("celu", "selu", "mish", "softplus", "softsign", "sigmoid", "logsigmoid", "tanh"),
    *("tanhshrink", "quick_gelu", "softcap"),
)
# PyTorch's backward of these reads the saved output, as it does for the row ops.
_TORCH_SAVES_OUTPUT = ("relu", "sigmoid", "tanh")


@dataclass(frozen=True)
class Mean:
    """A target for the geometric mean of several rows' speeds, as multiples of a runner's."""

    name: str
    runner: str
    least: float
    rows: int


@dataclass(frozen=True)
class Row:
    case: Case
    # The least speed, as a multiple of the named runner's.
    targets: Mapping[str, float] = field(default_factory=dict)
    # If set, the row measures memory and not time: MiB per thread, beyond inputs and outputs.
    memory_limit: float | None = None
    # Peers that are timed beside those of the targets.
    compared: tuple[str, ...] = ()
    # The mean that this row counts towards.
    mean: Mean | None = None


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
        mean = Mean(f"smooth ops, {dtype}, threads {threads}", "torch", least, 2 * len(_ALL_SMOOTH))
        for op in variants():
            backward = "backward_from_output" if op in _TORCH_SAVES_OUTPUT else "backward"
            for name in ("forward", backward):
                if case := Case(op, name, dtype, 128 * KI, threads).resolved():
                    fused = case.op.family == "gated" or case.op.name == "softmax"
                    targets = {"torch": 1.5 if fused and name == "forward" else 1.0}
                    yield Row(case, targets, mean=mean if op in _ALL_SMOOTH else None)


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
    "cuda": _cuda,
}
