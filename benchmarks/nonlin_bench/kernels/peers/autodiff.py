"""Builds a pass from an op's function, for the compilers that have a `vjp`."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from nonlin_bench.kernels.peers import UnsupportedError
from nonlin_bench.kernels.work import Work

Function = Callable[..., Any]


def _row_sum(terms: Any, dim: int) -> Any:
    return terms.sum(dim, keepdims=True)


# The backward pass from the output, which no `vjp` gives. `xp` is the peer's array module.
_FROM_OUTPUT: dict[str, Function] = {
    "relu": lambda xp, grad, y: xp.where(y <= 0, 0, grad),
    "sigmoid": lambda xp, grad, y: grad * y * (1 - y),
    "tanh": lambda xp, grad, y: grad * (1 - y * y),
    "softmax": lambda xp, grad, y, dim, **_: y * (grad - _row_sum(grad * y, dim)),
    "softmin": lambda xp, grad, y, dim, **_: y * (_row_sum(grad * y, dim) - grad),
    "log_softmax": lambda xp, grad, y, dim, **_: grad - xp.exp(y) * _row_sum(grad, dim),
}


def derive(
    xp: ModuleType, vjp: Function, function: Function, work: Work
) -> tuple[Function, list[Any]]:
    """A function that gives the pass's outputs as a tuple, and the arrays that it takes."""
    count, name, params = work.differentiable, work.case.pass_name, work.params
    from_output = _FROM_OUTPUT.get(work.name) if name.endswith("_from_output") else None

    def forward(*inputs: Any) -> Any:
        return (function(*inputs),)

    def backward(grad: Any, *inputs: Any) -> Any:
        if from_output:
            return (from_output(xp, grad, *inputs, **params),)
        return vjp(lambda *first: function(*first, *inputs[count:]), *inputs[:count])[1](grad)

    def backward_and_value(grad: Any, *inputs: Any) -> Any:
        y, pull_back = vjp(function, *inputs)
        return *pull_back(grad), y

    def double_backward(*tensors: Any) -> Any:
        cotangents, varied, fixed = (
            tensors[:count],
            tensors[count : 2 * count + 1],
            tensors[2 * count + 1 :],
        )
        return vjp(lambda *first: backward(*first, *fixed), *varied)[1](cotangents)

    if from_output:
        name = name.removesuffix("_from_output")
    elif name == "backward_from_output":  # They get the same result from x.
        return backward, [work.inputs["grad"], *work.primals]
    functions: list[Function] = [forward, backward, backward_and_value, double_backward]
    passes = {each.__name__: each for each in functions}
    if name not in passes:
        raise UnsupportedError("it lacks the pass")
    return passes[name], list(work.inputs.values())
