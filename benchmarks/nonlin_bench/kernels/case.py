"""What one row of the benchmark measures."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import nonlin

KI = 1 << 10
MI = 1 << 20

# In the order of the C ABI's `nonlin_pass`.
PASSES = (
    "forward",
    "backward",
    "backward_from_output",
    "double_backward",
    "double_backward_from_output",
    "backward_and_value",
)
DTYPES = ("float64", "float32", "float16", "bfloat16")
LAYOUTS = ("contiguous", "stride2", "transposed", "broadcast", "channels_last")
# Contiguous inputs and no `out`: the call allocates its result, for NumPy or for PyTorch.
ALLOCATING = ("new_array", "new_tensor")
# Contiguous, and nonlin is called by a C loop over `nonlin_run`.
FROM_C = "from_c"
DEVICES = ("cpu", "cuda")
# PyTorch's CPU tensors, which take the benchmark's CUDA path with no GPU.
STAND_IN = "stand-in"

_REQUIRED_VALUE = 1.0  # For each parameter that has no default.
# In place of a default. A peer rounds 30x to 16 bits, and its sine is then too wrong to be timed.
_OTHER_VALUES = {"sine": {"omega": 32.0}}


def parse_size(text: str) -> int:
    unit = {"Ki": KI, "Mi": MI}.get(text[-2:])
    return int(text[:-2]) * unit if unit else int(text)


def format_size(size: int) -> str:
    for unit, suffix in ((MI, "Mi"), (KI, "Ki")):
        if size % unit == 0:
            return f"{size // unit}{suffix}"
    return str(size)


def variants() -> list[str]:
    """Each op by name, and as `name:choice` for each choice that is not the default.

    An op that takes labels is left to the head suite, which has a vocabulary's sizes and its peers.
    """
    names = []
    for name, op in nonlin.ops.items():
        if any(argument.dtype == "index" for argument in op.inputs):
            continue
        names.append(name)
        names += [f"{name}:{c}" for p in op.params for c in p.choices if c != p.default]
    return names


@dataclass(frozen=True)
class Case:
    variant: str
    pass_name: str
    dtype: str
    size: int  # The elements of the op's first input.
    threads: int
    layout: str = "contiguous"
    sigma: float = 1.0
    device: str = "cpu"
    columns: int | None = None  # The length of the last axis, where the usual one will not do.

    @property
    def op(self) -> nonlin.Op:
        return nonlin.ops[self.variant.partition(":")[0]]

    @property
    def params(self) -> dict[str, Any]:
        choice = self.variant.partition(":")[2]
        values = {
            p.name: _REQUIRED_VALUE if p.default is None else p.default for p in self.op.params
        }
        values |= _OTHER_VALUES.get(self.op.name, {})
        return values | {p.name: choice for p in self.op.params if choice in p.choices}

    def resolved(self) -> "Case | None":
        """The case as it can run, if it can: a row op's backward passes are from the output."""
        if self.variant not in variants() or (self.layout, self.pass_name) == (
            "broadcast",
            "forward",
        ):
            return None
        if self.layout in ALLOCATING and (self.pass_name, self.device) != ("forward", "cpu"):
            return None
        if self.layout == FROM_C and self.device != "cpu":
            return None
        if self.columns and self.size % self.columns:
            return None
        if self.size % 2 and any(result.role == "half" for result in self.op.outputs):
            return None
        for name in (self.pass_name, f"{self.pass_name}_from_output"):
            if name in self.op.passes:
                return dataclasses.replace(self, pass_name=name)
        return None
