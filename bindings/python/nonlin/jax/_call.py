"""One pass of an op as an XLA custom call. It has no derivative, and is made only while lowering.

Data have rank 1 or more. A weight has the shape `(*leading, channels)`, where `leading` are the
first dimensions of the data: each such example has a weight of its own.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import mlir

import nonlin
from nonlin._schema import PASS_NAMES
from nonlin.jax import _sharding

_T = TypeVar("_T")
Mask = tuple[bool, ...]


@dataclass(frozen=True)
class Setting:
    """An op with values for its parameters."""

    name: str
    packed: bytes  # The C ABI's doubles. As floats, 0.0 and -0.0 would share a compiled program.
    dim: int | None  # Negative, so that it holds when vmap adds dimensions in front.

    @property
    def op(self) -> nonlin.Op:
        return nonlin.ops[self.name]

    @property
    def halves(self) -> bool:
        return self.op.outputs[0].role == "half"

    def along(self, dim: int) -> "Setting":
        """Return this setting with another `dim`."""
        values = np.frombuffer(self.packed).copy()
        values[[param.kind == "dim" for param in self.op.params]] = dim
        return Setting(self.name, values.tobytes(), dim)

    def output_type(self, data: Any) -> Any:
        """Return the abstract value of the op's output, given that of its first input."""
        if self.dim is None or not self.halves:
            return data
        shape = list(data.shape)
        shape[self.dim] //= 2
        return data.update(shape=tuple(shape))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(str, np.frombuffer(self.packed).tolist()))})"


def mask_of(values: Iterable[object]) -> Mask:
    return tuple(value is not None for value in values)


def present(values: Iterable[_T | None]) -> list[_T]:
    return [value for value in values if value is not None]


def spread(values: Iterable[_T], mask: Mask) -> list[_T | None]:
    """Undo `present`. Only the values that are needed are taken from an iterator."""
    source = iter(values)
    return [next(source) if flag else None for flag in mask]


def run(
    setting: Setting,
    pass_name: str,
    inputs: Sequence[Array | None],
    needs: Mask = (True,),
    order: int = 1,
) -> list[Array]:
    """Return those results of the pass that `needs` asks for."""
    mask = mask_of(inputs) + needs
    return list(
        _call_p.bind(*present(inputs), setting=setting, kind=pass_name, mask=mask, order=order)
    )


def _result_types(*types: Any, setting: Setting, kind: str, mask: Mask, order: int) -> list[Any]:
    if kind == "forward":
        return [setting.output_type(types[0])]
    schema = setting.op.passes[kind]
    inputs = spread(types, mask[: len(schema.inputs)])
    outputs = zip(schema.outputs, mask[len(inputs) :], strict=True)
    return [inputs[output.like] for output, needed in outputs if needed]


def _lower(
    ctx: mlir.LoweringRuleContext,
    *operands: Any,
    setting: Setting,
    kind: str,
    mask: Mask,
    order: int,
) -> Sequence[_sharding.Value]:
    schema = setting.op.passes[kind]
    tensors = zip((*schema.inputs, *schema.outputs), mask, strict=True)
    is_weight = [tensor.role == "weight" for tensor, flag in tensors if flag]
    attributes = {
        "op": setting.name,
        "pass": np.int32(PASS_NAMES.index(kind)),
        "order": np.int32(order),
        "params": np.frombuffer(setting.packed),
        "present": np.uint32(sum(flag << bit for bit, flag in enumerate(mask))),
    }
    shapes = [_sharding.shape_of(aval) for aval in (*ctx.avals_in, *ctx.avals_out)]
    data = shapes[is_weight.index(False)]
    free = len(data) + (setting.dim or 0)  # The dimensions in front of `dim`.
    if not any(is_weight):
        return _sharding.custom_call(ctx, operands, free, {**attributes, "loops": np.uint32(0)})

    *leading, channels = shapes[is_weight.index(True)]
    may_split = not leading and (free > 0 or channels == 1) and isinstance(data[0], int)
    parts = math.gcd(data[0], _sharding.device_count(ctx)) if may_split else 1
    if parts > 1:
        attributes["loops"] = np.uint32(1)
        return _sharding.call_in_parts(ctx, operands, is_weight, parts, attributes)
    attributes["loops"] = np.uint32(len(leading))
    return _sharding.custom_call(ctx, operands, len(leading), attributes)


def _lower_for_cuda(
    ctx: mlir.LoweringRuleContext, *operands: Any, **params: Any
) -> Sequence[_sharding.Value]:
    if len(ctx.module_context.platforms) == 1 and nonlin.info()["cuda"] == "not built":
        raise RuntimeError(
            f"{params['setting'].name}: nonlin was built without CUDA; build it again with nvcc "
            "on the PATH, or keep the arrays on the CPU"
        )
    return _lower(ctx, *operands, **params)


_call_p = Primitive("nonlin_call")
_call_p.multiple_results = True
_call_p.def_abstract_eval(_result_types)
mlir.register_lowering(_call_p, _lower, platform="cpu")
mlir.register_lowering(_call_p, _lower_for_cuda, platform="cuda")
