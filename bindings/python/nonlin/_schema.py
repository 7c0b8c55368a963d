"""The library's schema, as Python objects."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from nonlin import _core

# Each lists the values of a C enum, in order.
Family: TypeAlias = Literal["pointwise", "weighted", "gated", "row", "reduction"]
Kind: TypeAlias = Literal["real", "dim", "choice"]
Role: TypeAlias = Literal["data", "half", "weight", "element_weight", "row"]
DTypeRule: TypeAlias = Literal["data", "data_or_compute", "compute_or_data", "index"]
PASS_NAMES = (
    "forward",
    "backward",
    "backward_from_output",
    "double_backward",
    "double_backward_from_output",
    "backward_and_value",
)


@dataclass(frozen=True)
class Param:
    """A parameter of an op. `default` is None where the caller must give a value."""

    name: str
    doc: str
    kind: Kind
    default: float | int | str | None
    choices: tuple[str, ...]


@dataclass(frozen=True)
class Argument:
    """A tensor that a pass takes or gives.

    `role` and `dtype` say how its shape and dtype follow from those of the input at index `like`.
    An optional input may be None, which means zero.
    """

    name: str
    role: Role
    optional: bool
    like: int
    dtype: DTypeRule = "data"


@dataclass(frozen=True)
class PassSchema:
    """The tensors of a pass, and the names of its keyword-only arguments."""

    name: str
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    max_order: int
    options: tuple[str, ...]

    @property
    def extras(self) -> tuple[Argument, ...]:
        """A forward pass's optional results, or their gradients. Each is a keyword argument."""
        if self.name == "forward":
            return self.outputs[1:]
        return self.inputs[len(self.positional) :]

    @property
    def positional(self) -> tuple[Argument, ...]:
        """The inputs that come before the parameters."""
        return self.inputs[: 1 + max(i for i, x in enumerate(self.inputs) if not x.optional)]


@dataclass(frozen=True)
class OpSchema:
    """An op, with its forward pass first. `key` is the engine's name for it."""

    key: str
    name: str
    doc: str
    formula: str
    kinks: str
    family: Family
    params: tuple[Param, ...]
    passes: tuple[PassSchema, ...]


def _param(
    name: str, doc: str, kind_index: int, default: float | None, choices: tuple[str, ...]
) -> Param:
    kind: Kind = get_args(Kind)[kind_index]
    if default is None or kind == "real":
        return Param(name, doc, kind, default, choices)
    return Param(name, doc, kind, choices[int(default)] if choices else int(default), choices)


def _arguments(rows: tuple[tuple[str, int, bool, int, int], ...]) -> tuple[Argument, ...]:
    return tuple(
        Argument(name, get_args(Role)[role], optional, like, get_args(DTypeRule)[dtype])
        for name, role, optional, like, dtype in rows
    )


def _op(described: "_core._Op") -> OpSchema:
    key, doc, formula, kinks, family, params, passes = described
    own_params = tuple(_param(*param) for param in params)
    own_passes = []
    for index, inputs, outputs, max_order, options in passes:
        # A defined op's argument, such as `scale`, hides the option of its name.
        taken = {each[0] for each in (*inputs, *params)}
        own_options = tuple(option for option in options if option not in taken)
        own_passes.append(
            PassSchema(
                PASS_NAMES[index], _arguments(inputs), _arguments(outputs), max_order, own_options
            )
        )
    name = key.partition("#")[0]
    return OpSchema(
        key, name, doc, formula, kinks, get_args(Family)[family], own_params, tuple(own_passes)
    )


def read() -> Iterator[OpSchema]:
    """Yield the schema of each built-in op."""
    return map(_op, _core.describe_ops())


def read_one(key: str) -> OpSchema:
    """Return the schema of any op, by the engine's name for it."""
    return _op(_core.describe_op(key))
