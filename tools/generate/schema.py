"""Reads the ops' schema from a built library, through the C ABI of include/nonlin/nonlin.h."""

import ctypes
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The C enums, in order.
FAMILIES = ("pointwise", "weighted", "gated", "row", "reduction")
PASSES = (
    "forward",
    "backward",
    "backward_from_output",
    "double_backward",
    "double_backward_from_output",
    "backward_and_value",
)
KINDS = ("real", "dim", "choice")
ROLES = ("data", "half", "weight", "element_weight", "row")
DTYPE_RULES = ("data", "data_or_compute", "compute_or_data", "index")


@dataclass(frozen=True)
class Param:
    name: str
    doc: str
    kind: str  # One of KINDS.
    default: float | int | str | None  # By kind; None where the parameter is required.
    choices: tuple[str, ...]

    @property
    def required(self) -> bool:
        return self.default is None


@dataclass(frozen=True)
class Argument:
    name: str
    role: str  # One of ROLES.
    optional: bool
    like: int  # The index of the input from which its shape and dtype follow.
    dtype: str  # One of DTYPE_RULES.


@dataclass(frozen=True)
class Signature:
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    max_order: int


@dataclass(frozen=True)
class Op:
    name: str
    doc: str
    formula: str
    kinks: str
    family: str  # One of FAMILIES.
    params: tuple[Param, ...]
    passes: dict[str, Signature]  # Those that the op has, in the order of PASSES.
    library: ctypes.CDLL

    def extras(self, name: str) -> tuple[Argument, ...]:
        """The results that the forward pass gives on request, or another's gradients of them."""
        inputs, outputs = self.passes[name].inputs, self.passes[name].outputs
        if name == "forward":
            return outputs[1:]
        return inputs[1 + max(i for i, x in enumerate(inputs) if not x.optional) :]


class _CParam(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("doc", ctypes.c_char_p),
        ("kind", ctypes.c_int32),
        ("required", ctypes.c_int32),
        ("default_value", ctypes.c_double),
        ("choices", ctypes.POINTER(ctypes.c_char_p)),
        ("num_choices", ctypes.c_size_t),
    )


class _CArgument(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("role", ctypes.c_int32),
        ("optional", ctypes.c_int32),
        ("like", ctypes.c_int32),
    )


class _CSignature(ctypes.Structure):
    _fields_ = (
        ("inputs", ctypes.POINTER(_CArgument)),
        ("num_inputs", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(_CArgument)),
        ("num_outputs", ctypes.c_size_t),
        ("max_order", ctypes.c_int32),
        ("dtype_rules", ctypes.POINTER(ctypes.c_int32)),
    )


class _COp(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("doc", ctypes.c_char_p),
        ("formula", ctypes.c_char_p),
        ("kinks", ctypes.c_char_p),
        ("family", ctypes.c_int32),
        ("params", ctypes.POINTER(_CParam)),
        ("num_params", ctypes.c_size_t),
        ("passes", ctypes.POINTER(_CSignature) * len(PASSES)),
    )


def _param(raw: Any) -> Param:
    kind = KINDS[raw.kind]
    choices = tuple(raw.choices[i].decode() for i in range(raw.num_choices))
    default: float | int | str | None = raw.default_value
    if raw.required:
        default = None
    elif kind == "dim":
        default = int(raw.default_value)
    elif kind == "choice":
        default = choices[int(raw.default_value)]
    return Param(raw.name.decode(), raw.doc.decode(), kind, default, choices)


def _argument(raw: Any, rule: int) -> Argument:
    name = raw.name.decode()
    return Argument(name, ROLES[raw.role], bool(raw.optional), raw.like, DTYPE_RULES[rule])


def _signature(raw: Any) -> Signature:
    both = raw.inputs[: raw.num_inputs] + raw.outputs[: raw.num_outputs]
    arguments = tuple(map(_argument, both, raw.dtype_rules[: len(both)]))
    return Signature(arguments[: raw.num_inputs], arguments[raw.num_inputs :], raw.max_order)


def _op(raw: Any, library: ctypes.CDLL) -> Op:
    return Op(
        name=raw.name.decode(),
        doc=raw.doc.decode(),
        formula=raw.formula.decode(),
        kinks=raw.kinks.decode(),
        family=FAMILIES[raw.family],
        params=tuple(_param(raw.params[i]) for i in range(raw.num_params)),
        passes={
            name: _signature(pointer.contents)
            for name, pointer in zip(PASSES, raw.passes, strict=True)
            if pointer
        },
        library=library,
    )


def load(library: Path) -> list[Op]:
    """The ops of the shared library at this path, in its order."""
    loaded = ctypes.CDLL(str(library.resolve()))
    op_at = loaded.nonlin_any_op_at
    op_at.argtypes = [ctypes.c_size_t]
    op_at.restype = ctypes.POINTER(_COp)
    found = itertools.takewhile(bool, map(op_at, itertools.count()))
    return [_op(op.contents, loaded) for op in found]
