"""The one way from a function of `functional` to its result."""

import functools
import math
import numbers
import threading
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling, is_exporting

import nonlin
from nonlin._define.formula import DefinedOp
from nonlin.torch import _private
from nonlin.torch._arguments import prepared
from nonlin.torch._defined import operator_name, twin_of
from nonlin.torch._derivatives import Pointwise, SecondOrder, Widening
from nonlin.torch._kernel import Params, Tensors, define_operator, library
from nonlin.torch._ops import NARROW_DTYPES, TORCH_OPS
from nonlin.torch._route import (
    AUTOGRAD,
    ENGINE,
    PLAIN_TYPES,
    STANDARD,
    has_nvrtc,
    is_dtensor,
    repeat,
    route_of,
)


class Op:
    """An op of the engine, as PyTorch's users call it.

    With `narrow`, it is the form of a row op that takes that dtype and gives float32.
    """

    def __init__(self, engine: nonlin.Op, narrow: torch.dtype | None = None) -> None:
        self.name, self.engine, self.is_defined = engine.name, engine, isinstance(engine, DefinedOp)
        if isinstance(engine, DefinedOp):
            self.key, self.twin = operator_name(engine), twin_of(engine)
        else:
            self.key = self.name if narrow is None else widening_key(self.name, narrow)
            self.twin = TORCH_OPS[self.name]
        # What Dynamo traces reads these: PyTorch 2.10's cannot look into the engine's op.
        self.family, self.params = engine.family, engine.params
        self.inputs, self.outputs = engine.inputs, engine.outputs
        self.data = [i for i, each in enumerate(engine.inputs) if each.role == "data"]
        self.is_native = self.twin.is_native
        self.is_pointwise = engine.family == "pointwise"
        self.autocasts = self.twin.autocast is not None
        self.kernels: Any = (
            (Pointwise if self.is_pointwise else SecondOrder)(self.key, engine, self.twin)
            if narrow is None
            else Widening(self.key, engine, self.twin, OPS[self.name].kernels, narrow)
        )
        self.caches = self.kernels.forward.cache, self.kernels.exact.cache
        self.refusal = functools.lru_cache(maxsize=256, typed=True)(self._refusal)
        # Dynamo stops at these. What traces its graph then calls `run`, as eager code does.
        self.entries = []
        for exact_tails, overload in enumerate(
            ["call", "call_exact"][: 1 + bool(self.twin.from_output)]
        ):
            self.entries.append(define_operator(f"{self.key}.{overload}", engine))
            enter = functools.partial(self._enter, bool(exact_tails))
            library.impl(f"{self.key}.{overload}", enter, "CompositeImplicitAutograd")

    def _enter(self, exact_tails: bool, *arguments: Any) -> Any:
        count = len(self.inputs)
        return self.run(arguments[:count], arguments[count:], False, exact_tails)

    def _refusal(self, from_output: bool, *params: Any) -> str:
        """Why the engine would refuse the parameters, from a dry run on empty arrays."""
        engine = self.engine.passes["backward_from_output"] if from_output else self.engine
        values = [
            0 if p.kind == "dim" and type(v) is int else v
            for p, v in zip(engine.params, params, strict=True)
        ]
        try:
            engine(*(np.empty(0) for _ in engine.inputs), *values)
        except (TypeError, ValueError) as error:
            return str(error)
        return ""

    def route(self, tensors: Tensors) -> int:
        route = route_of(tensors)
        needs_nvrtc = self.is_defined and route != STANDARD and tensors[0].is_cuda
        return STANDARD if needs_nvrtc and not has_nvrtc() else route

    def run(self, tensors: Tensors, params: Params, inplace: bool, exact_tails: bool) -> Any:
        """Choose between a kernel and the standard form, and run it."""
        route = self.route(tensors)
        from_output = inplace and not exact_tails and self.twin.from_output is not None
        if params and (refusal := self.refusal(from_output, *params)):
            if not self.is_native:
                raise ValueError(refusal)
            route = STANDARD  # PyTorch takes them, or raises the error that its users expect.
        has_dim = self.is_native and params and not self.is_pointwise
        if route == STANDARD or (has_dim and not _fits(self.name, tensors, params[0])):
            return self.standard(tensors, params, inplace, exact_tails)
        kernel = self.kernels.exact if exact_tails else self.kernels.forward
        if not inplace:
            return kernel.run(route, tensors, params)
        (x,) = tensors
        if route > AUTOGRAD or not _is_overwritable(x, route):
            # `copy_` raises what PyTorch's own op would, with nothing written.
            return x.copy_(
                self.run((x if kernel.keeps_output else x.clone(),), params, False, exact_tails)
            )
        if route == ENGINE:
            return self.engine(x, *params, out=x)
        return self.kernels.overwrite(x, None if from_output else x.clone(), params)

    def standard(self, tensors: Tensors, params: Params, inplace: bool, exact_tails: bool) -> Any:
        """PyTorch's own ops; but a DTensor's shards are plain tensors, and get the kernels."""
        if is_dtensor(*tensors):
            from nonlin.torch._sharded import run_on_shards

            def run(shards: Tensors) -> Any:
                return call(self.key, shards, params, False, exact_tails, autocast=False)

            if not inplace:
                return run_on_shards(self, run, tensors, params)
            return tensors[0].copy_(run_on_shards(self, run, [tensors[0].clone()], params))
        if inplace:
            return self.twin.standard(*tensors, *params, inplace=True)
        return self.kernels.forward.standard(*tensors, *params)


def widening_key(name: str, narrow: torch.dtype) -> str:
    """The key in `OPS` of a row op from this dtype into float32."""
    return name + ("_from_float16" if narrow == torch.float16 else "_from_bfloat16")


OPS = {name: Op(op) for name, op in nonlin.ops.items() if name in TORCH_OPS}
OPS |= {
    widening_key(op.name, dtype): Op(op.engine, dtype)
    for op in OPS.values()
    if op.family == "row"
    for dtype in NARROW_DTYPES
}
BUILT_IN_OPS = dict(OPS)  # Defined ops join `OPS` later, from any thread.
_joining = threading.Lock()


def key_of(engine: nonlin.Op) -> str:
    """Return an op's key in `OPS`. A defined op gets its operators the first time."""
    if not isinstance(engine, DefinedOp):
        return engine.name
    key = operator_name(engine)
    with _joining:
        if key not in OPS:
            OPS[key] = Op(engine)
    return key


def call(
    name: str,
    tensors: Tensors,
    params: Params = (),
    inplace: bool = False,
    exact_tails: bool = False,
    autocast: bool = True,
) -> Tensor:
    """Run an op on the tensors and parameters of its schema, by PyTorch's rules for arguments."""
    op = OPS[name]
    if not (is_dynamo_compiling() or inplace or (op.autocasts and _private.is_autocasting())):
        result: Tensor | None = repeat(op.caches[exact_tails], tensors, params)
        if result is not None:
            return result
    return _call_afresh(name, tensors, params, inplace, exact_tails, autocast)


def _call_afresh(
    name: str, tensors: Tensors, params: Params, inplace: bool, exact_tails: bool, autocast: bool
) -> Tensor:
    """Apart from `call`, which would else make a cell for each closure here, on every call."""
    op = OPS[name]
    for x in tensors:
        if isinstance(x, torch.fx.Proxy):
            arguments = (name, tensors, params, inplace, exact_tails, autocast)
            return x.tracer.create_proxy("call_function", call, arguments, {})  # type: ignore[return-value]
        if not isinstance(x, Tensor) and hasattr(x, "__nonlin_op__"):  # Inside a formula.
            out = {"out": tensors[0]} if inplace else {}
            return x.__nonlin_op__(op.engine, (*tensors, *params), out)  # type: ignore[no-any-return]
        if not isinstance(x, Tensor) and hasattr(x, "__torch_function__"):
            return op.standard(tensors, params, inplace, exact_tails)  # type: ignore[no-any-return]
    tensors = prepared(op, tensors, params)
    if autocast and op.twin.autocast is not None:
        dtypes = [autocast_dtype(op.twin.autocast, each) for each in tensors]
        if op.family == "row" and dtypes[0] != tensors[0].dtype in NARROW_DTYPES:
            op = OPS[widening_key(name, tensors[0].dtype)]
        else:
            tensors = tuple(
                [x if x.dtype == t else x.to(t) for x, t in zip(tensors, dtypes, strict=True)]
            )
    params = tuple([read_number(op.name, op.params[i].name, x) for i, x in enumerate(params)])
    if not is_dynamo_compiling():
        return op.run(tensors, params, inplace, exact_tails)  # type: ignore[no-any-return]
    if (
        is_exporting()
        or _private.is_transformed()
        or any(type(x) not in PLAIN_TYPES for x in tensors)
    ):
        return op.standard(tensors, params, inplace, exact_tails)  # type: ignore[no-any-return]
    entry, x = op.entries[exact_tails], tensors[0]
    return x.copy_(entry(x.clone(), *params)) if inplace else entry(*tensors, *params)  # type: ignore[no-any-return]


def read_number(function: str, name: str, param: Any) -> Any:
    """A parameter as a Python number, so that backward sees the value that forward saw."""
    if type(param) in (float, int, str):
        return param
    if isinstance(param, Tensor) and param.requires_grad:
        raise TypeError(
            f"{function}: {name}: is a tensor that requires grad, but a "
            "parameter gets no gradient. Pass a number; or, to learn it, use an op that takes a "
            "weight (prelu, soft_threshold, jumprelu) or write the formula in PyTorch's ops"
        )
    if isinstance(param, Tensor | np.ndarray | np.generic):
        if math.prod(param.shape) != 1:
            shape = list(param.shape)
            raise TypeError(f"{function}: {name}: must be one number, but has shape {shape}")
        return param.item()
    if isinstance(param, torch.SymInt | numbers.Integral):
        return int(param)
    return float(param) if isinstance(param, torch.SymFloat) else param


def autocast_dtype(policy: str, x: Tensor) -> torch.dtype:
    """The dtype in which autocast has an op of this policy take the tensor."""
    if policy == "float32" and x.is_cpu:
        return x.dtype
    device = x.device.type
    if device not in ("cpu", "cuda", "xpu", "mps") or not torch.is_autocast_enabled(device):
        return x.dtype
    if not x.is_floating_point() or x.dtype == torch.float64:
        return x.dtype
    return torch.get_autocast_dtype(device) if policy == "lower" else torch.float32


def _fits(name: str, tensors: Tensors, dim: int) -> bool:
    """Whether the shapes suit the engine's form of one of PyTorch's ops that has a `dim`."""
    x, weight = tensors[0], tensors[-1]
    if name == "prelu" and x.dim() == 1:
        dim = 0 if dim == 1 else dim
    if type(dim) is not int or not -x.dim() <= dim < x.dim():
        return False
    if name == "prelu":
        agrees = weight.device == x.device and weight.dtype in (
            x.dtype,
            torch.promote_types(x.dtype, torch.float32),
        )
        return bool(agrees and weight.dim() <= 1 and weight.numel() in (1, x.shape[dim]))
    return name != "glu" or bool(x.shape[dim] % 2 == 0)


def _is_overwritable(x: Tensor, route: int) -> bool:
    if route == AUTOGRAD and (x if x._base is None else x._base).is_leaf:
        return False
    if x.is_inference() and not torch.is_inference_mode_enabled():
        return False
    span = 1  # Without overlap, each stride is past all that the smaller ones reach.
    for stride, size in () if x.is_contiguous() else sorted(zip(x.stride(), x.shape, strict=True)):
        if size > 1 and stride < span:
            return False
        span += stride * (size - 1)
    return True
