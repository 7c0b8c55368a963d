"""The tensors of a case, made from the op's schema. Runners share them, and so share the cache."""

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import nonlin
from nonlin.bench.case import Case

Array = NDArray[Any]
Shape = tuple[int, ...]

_ALIGNMENT = 64
_CHANNELS = 32
_ROW_LENGTH = 4096
_RANDOM_BLOCK = 1 << 20  # Larger tensors repeat it: no branch predictor remembers so much.


def _shape(case: Case) -> Shape:
    """Batch, channels and positions for an op whose `dim` is 1; else a matrix."""
    if case.params.get("dim") == 1:
        channels = math.gcd(case.size, _CHANNELS)
        batch = math.gcd(case.size // channels, 4)
        return batch, channels, case.size // channels // batch
    most = _ROW_LENGTH if case.op.family == "row" else 1 << (case.size.bit_length() + 1) // 2
    columns = math.gcd(case.size, most)
    return (case.size // columns, columns) if columns > 1 else (1, case.size)


class Work:
    """A case's inputs and outputs.

    Attributes:
        inputs: The pass's inputs by name, in order.
        outputs: Its preallocated outputs.
        primals: The inputs of the forward pass.
        differentiable: How many of those, from the first, have a gradient.
        reads, writes: The flat memory of the tensors that make up the pass's traffic.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        self.name = case.op.name
        self.params = case.params
        if case.dtype == "bfloat16":
            importlib.import_module("ml_dtypes")  # Teaches NumPy the name.
        self._dtype = np.dtype(case.dtype)
        self._random = np.random.default_rng(0)

        op, signature = case.op, case.op.passes[case.pass_name]
        backward = op.passes.get("backward") or op.passes["backward_from_output"]
        self.differentiable = len(backward.outputs)
        made = {argument.name: self._input(argument, case.sigma) for argument in op.inputs}
        self.primals = [view for view, _ in made.values()]
        for argument in signature.inputs:
            if argument.name not in made:
                made[argument.name] = self._input(argument, 1)
        if "y" in made:
            op(*self.primals, out=made["y"][0], **self.params)
        self.inputs = {argument.name: made[argument.name][0] for argument in signature.inputs}
        self.reads = [flat for name in self.inputs if (flat := made[name][1]) is not None]

        layout = "channels_last" if case.layout == "channels_last" else "contiguous"
        results = [self._allocate(argument.role, layout) for argument in signature.outputs]
        self.outputs = [view for view, _ in results]
        self.writes = [flat for _, flat in results if flat is not None]
        for output in self.outputs:
            output.fill(0)  # Page faults belong to no runner.

    def written_by(self, call: Callable[[], Any]) -> list[Array]:
        """The outputs after the call, with nothing left in them from an earlier runner."""
        for output in self.outputs:
            output.fill(np.nan)
        call()
        return self.outputs

    def _memory(self, count: int) -> Array:
        size = count * self._dtype.itemsize
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        start = -raw.ctypes.data % _ALIGNMENT
        return raw[start : start + size].view(self._dtype)

    def _allocate(self, role: str, layout: str) -> tuple[Array, Array | None]:
        """A tensor, and as many dense elements of its memory; None if it makes no traffic."""
        shape = list(_shape(self.case))
        if role == "weight":
            return self._memory(shape[self.params["dim"]]), None
        if role == "half":
            shape[self.params["dim"]] //= 2
        count = math.prod(shape)
        flat = self._memory(2 * count if layout == "stride2" else count)
        if layout == "stride2":
            return flat[::2].reshape(shape), flat[:count]
        if layout in ("contiguous", "broadcast"):
            return flat.reshape(shape), flat
        return flat.reshape(*shape[:-2], shape[-1], shape[-2]).swapaxes(-1, -2), flat

    def _input(self, argument: nonlin.Argument, sigma: float) -> tuple[Array, Array | None]:
        view, flat = self._allocate(argument.role, self.case.layout)
        count = min(view.size, _RANDOM_BLOCK)
        if argument.role in ("weight", "element_weight"):
            block = self._random.uniform(0.1, 0.4, count).astype(self._dtype)
        else:
            block = self._random.normal(0, sigma, count).astype(self._dtype)
        if self.case.layout == "broadcast" and argument.name == "grad":
            # What the gradient of a sum is. Not np.broadcast_to: PyTorch wants it writable.
            return np.lib.stride_tricks.as_strided(block, view.shape, [0] * view.ndim), None
        view[...] = np.resize(block, view.shape)
        return view, flat
