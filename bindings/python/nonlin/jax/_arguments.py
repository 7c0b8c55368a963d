"""Checks a call's arguments while it is traced, and puts them as the primitive takes them."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import nonlin
from nonlin.jax._call import Setting
from nonlin.jax._form import Slots
from nonlin.jax._primitive import contract, vary_alike

_DTYPES = tuple(map(np.dtype, (jnp.float64, jnp.float32, jnp.float16, jnp.bfloat16)))


def call(op: nonlin.Op, inputs: Sequence[Any], params: Sequence[Any]) -> Array:
    """Apply the op."""
    arrays = [_as_array(op, spec.name, x) for spec, x in zip(op.inputs, inputs, strict=True)]
    setting = _setting(op, params, arrays[0].ndim)
    # jit makes a plain call quick, but would give each eager derivative a program of its own.
    if any(isinstance(array, jax.core.Tracer) for array in arrays):
        return _apply(setting, *arrays)
    result: Array = _compiled(setting, *arrays)
    return result


def _as_array(op: nonlin.Op, name: str, value: Any) -> Array:
    try:
        array = value if isinstance(value, Array) else jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{op.name}: {name} is not an array of numbers: {error}") from None
    dtype = array.dtype
    if dtype not in _DTYPES and dtype != np.bool_ and not jnp.issubdtype(dtype, jnp.integer):
        raise TypeError(
            f"{op.name}: {name} has dtype {dtype}; it must be float64, float32, float16 or bfloat16"
        )
    return array


def _setting(op: nonlin.Op, params: Sequence[Any], rank: int) -> Setting:
    for param, value in zip(op.params, params, strict=True):
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{op.name}: {param.name} is traced, but it must be a constant; close over it, "
                "or name it in jit's static_argnames"
            )
    if params:  # The engine judges them, on no data.
        empty = np.zeros((0,) * rank)
        op(*(np.zeros(()) if spec.role == "weight" else empty for spec in op.inputs), *params)

    values, dim = [], None
    for param, value in zip(op.params, params, strict=True):
        if param.kind == "dim":
            value = dim = int(value) % max(rank, 1) - max(rank, 1)
        values.append(param.choices.index(value) if param.kind == "choice" else float(value))
    return Setting(op.name, np.array(values, np.float64).tobytes(), dim)


def _apply(setting: Setting, *arrays: Array) -> Array:
    _check_shapes(setting, arrays)
    is_scalar = arrays[0].ndim == 0
    point = vary_alike([x if x.ndim else x.reshape(1) for x in _promote(setting.op, arrays)])
    (result,) = contract(setting, Slots(point))
    return result.reshape(()) if is_scalar else result


_compiled = jax.jit(_apply, static_argnums=0, inline=True)


def _check_shapes(setting: Setting, arrays: Sequence[Array]) -> None:
    op, shape = setting.op, arrays[0].shape
    lead = op.inputs[0].name
    channels = shape[setting.dim] if shape and setting.dim else 1
    if setting.halves and channels % 2:
        raise ValueError(f"{op.name}: {lead} has shape {shape}; its size along dim must be even")
    for spec, array in zip(op.inputs, arrays, strict=True):
        fault = f"{op.name}: {spec.name} has shape {array.shape}"
        if spec.role != "weight" and array.shape != shape:
            raise ValueError(f"{fault}, but {lead} has shape {shape}")
        if spec.role == "weight" and array.shape not in ((), (1,), (channels,)):
            raise ValueError(
                f"{fault}; it must be a scalar, or a vector of 1 element or one for each of the "
                f"{channels} channels of {lead}, whose shape is {shape}"
            )


def _promote(op: nonlin.Op, arrays: Sequence[Array]) -> list[Array]:
    """Follow JAX's promotion, except that a weight does not widen 16-bit data to float32."""
    pairs = [(spec.role, array) for spec, array in zip(op.inputs, arrays, strict=True)]
    wide = [array for role, array in pairs if role == "data" or array.dtype == np.float64]
    dtype = jnp.result_type(*wide)
    if dtype not in _DTYPES:
        dtype = jnp.result_type(float, *(array for _, array in pairs))

    def dtype_of(role: str, array: Array) -> Any:
        # A weight's gradient stays float32 until it has been summed over the devices.
        keeps = role == "data" or (role == "element_weight" and array.dtype == dtype)
        return dtype if keeps or dtype == np.float64 else np.float32

    return [jnp.asarray(array, dtype_of(role, array)) for role, array in pairs]
