"""Builds a pass from an op's function, for the compilers that have a `vjp`."""

from collections.abc import Callable
from typing import Any

from nonlin.bench.peers import UnsupportedError
from nonlin.bench.work import Work

Function = Callable[..., Any]


def derive(vjp: Function, function: Function, work: Work) -> tuple[Function, list[Any]]:
    """A function that gives the pass's outputs as a tuple, and the arrays that it takes."""
    count = work.differentiable

    def forward(*inputs: Any) -> Any:
        return (function(*inputs),)

    def backward(grad: Any, *inputs: Any) -> Any:
        return vjp(lambda *first: function(*first, *inputs[count:]), *inputs[:count])[1](grad)

    def double_backward(*tensors: Any) -> Any:
        cotangents, varied, fixed = (
            tensors[:count],
            tensors[count : 2 * count + 1],
            tensors[2 * count + 1 :],
        )
        return vjp(lambda *first: backward(*first, *fixed), *varied)[1](cotangents)

    name = work.case.pass_name
    if name == "backward_from_output":  # They have no such pass, and get the result from x.
        return backward, [work.inputs["grad"], *work.primals]
    passes: dict[str, Function] = {f.__name__: f for f in (forward, backward, double_backward)}
    if name not in passes:
        raise UnsupportedError("it lacks the pass")
    return passes[name], list(work.inputs.values())
