"""Each op as a function. `_ops.pyi` gives their types."""

from collections.abc import Callable
from typing import Any

from jax import Array

import nonlin
from nonlin.jax._arguments import call


def _function(op: nonlin.Op) -> Callable[..., Array]:
    count = len(op.inputs)
    parameters = list(op.__signature__.parameters.values())[: count + len(op.params)]
    signature = op.__signature__.replace(parameters=parameters)

    def function(*args: Any, **kwargs: Any) -> Array:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{op.name}: {error}") from None
        bound.apply_defaults()
        return call(op, bound.args[:count], bound.args[count:])

    summary = (op.__doc__ or "").partition("\n\nArgs:")[0]
    function.__doc__ = f"{summary}\n\nThe arguments are those of `nonlin.{op.name}`, as JAX arrays."
    function.__name__ = function.__qualname__ = op.name
    function.__module__ = "nonlin.jax"
    vars(function)["__signature__"] = signature
    return function


globals().update({name: _function(op) for name, op in nonlin.ops.items()})
__all__ = list(nonlin.ops)
