"""An op inside a formula: a pointwise built-in is one node, and a defined op brings its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nonlin._define.formula import DefinedOp, Formula
from nonlin._define.functions import copy, where
from nonlin._define.graph import Refusal, current
from nonlin._define.value import Operand, Value, node, operand, value_of
from nonlin._op import Op, Pass
from nonlin._schema import Param

_GATES = {"swiglu": "silu", "geglu": "gelu", "reglu": "relu", "sigmoid_glu": "sigmoid"}


def call_op(op: Pass, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Value:
    """Record a call of one of nonlin's ops."""
    if not isinstance(op, Op):
        raise Refusal(f"{op.__qualname__} cannot be part of a formula; write the derivative out")
    if op.family in ("row", "reduction") or (op.name == "glu" and not isinstance(op, DefinedOp)):
        raise Refusal(f"{op.name} is not elementwise; apply it outside the formula")
    bound = op.__signature__.bind(*args, **kwargs)
    bound.apply_defaults()
    given = bound.arguments
    inputs = [operand(given[each.name]) for each in op.inputs]
    weights = [x for x, each in zip(inputs, op.inputs, strict=True) if each.role == "weight"]
    if any(isinstance(x, Value) and x.sources & current().weights for x in weights):
        _check_dim(op.name, given["dim"])
    params = [_param(op, each, given[each.name]) for each in op.params if each.kind != "dim"]
    result = _record(op, inputs, params)
    return result if given.get("out") is None else written(given["out"], result)


def written(target: Any, result: Value) -> Value:
    """Record that a result is stored in `target`."""
    if not isinstance(target, Value):
        raise Refusal("this writes to an array from outside the body; write it out of place")
    return target.assign(result)


def _record(op: Op, inputs: list[Operand], params: list[Operand]) -> Value:
    if isinstance(op, DefinedOp):
        return inlined(op.definition, [*inputs, *params])
    if op.family == "pointwise":
        return node(op.name, *inputs, *params)
    if gate := _GATES.get(op.name.removeprefix("weighted_")):
        gated = node(gate, inputs[0], *params) * inputs[1]
        return gated * inputs[2] if op.family == "weighted" else gated
    if op.name == "prelu":
        return where(inputs[0] > 0, inputs[0], inputs[1] * inputs[0])
    raise Refusal(f"{op.name} is not a pointwise op; write its formula out: {op.formula}")


def inlined(
    formula: Formula, arguments: Sequence[Operand], record: Callable[..., Value] = node
) -> Value:
    """Record a formula's nodes on these inputs and parameters."""
    values = [value_of(each) for each in arguments]
    for function, numbers, constant in formula.nodes:
        operands = (values[number] for number in numbers)
        values.append(value_of(constant) if function == "constant" else record(function, *operands))
    return copy(values[-1])


def _check_dim(name: str, dim: int) -> None:
    if dim != current().dim:
        raise Refusal(
            f"{name} takes its weights along dim {dim}, but this formula's lie along dim "
            f"{current().dim}; give both the same `dim`"
        )


def _param(op: Op, param: Param, given: Any) -> Operand:
    if param.kind == "choice":
        if not isinstance(given, str) or given not in param.choices:
            raise Refusal(f"{op.name}: {param.name} must be one of {param.choices}, not {given!r}")
        return param.choices.index(given)
    x = operand(given)
    if isinstance(x, Value) and x.sources and not isinstance(op, DefinedOp):
        raise Refusal(
            f"{op.name}: {param.name} must be a number or a keyword parameter, but depends on "
            f"{' and '.join(sorted(x.sources))}; to learn it, write the formula out: {op.formula}"
        )
    return x
