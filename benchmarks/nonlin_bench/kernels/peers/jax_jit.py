"""JAX: one jitted function per case, dispatched inline, that reuses its outputs by donation."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import nn
from jax import numpy as jnp

from nonlin_bench.kernels.peers import (
    WEIGHTED_GATES,
    autodiff,
    look_up,
    require_contiguous,
    times_weight,
)
from nonlin_bench.kernels.work import Work
from nonlin_bench.timing import Runner

_SETTINGS = {"jax_enable_x64": True, "jax_cpu_enable_async_dispatch": False}


def _gelu(x: Any, approximate: str) -> Any:
    return nn.gelu(x, approximate=approximate == "tanh")


def _softshrink(x: Any, lambd: Any) -> Any:
    return jnp.where(jnp.abs(x) > lambd, x - jnp.sign(x) * lambd, 0)


def _clamped_swiglu(gate: Any, up: Any, alpha: float, limit: float, offset: float) -> Any:
    gate = jnp.minimum(gate, limit)
    return gate * nn.sigmoid(alpha * gate) * (jnp.clip(up, -limit, limit) + offset)


def _xielu(x: Any, alpha_p: Any, alpha_n: Any, beta: float, eps: float, **_: int) -> Any:
    left = alpha_n * (jnp.expm1(jnp.minimum(x, eps)) - x)
    return jnp.where(x > 0, alpha_p * x * x, left) + beta * x


def _snake_beta(x: Any, alpha: Any, beta: Any, eps: float, **_: int) -> Any:
    return x + jnp.sin(alpha[:, None] * x) ** 2 / (beta[:, None] + eps)


# With nonlin's arguments.
TABLE: dict[str, Callable[..., Any]] = {
    "hardshrink": lambda x, lambd: jnp.where(jnp.abs(x) > lambd, x, 0),
    "softshrink": _softshrink,
    "threshold": lambda x, threshold, value: jnp.where(x <= threshold, value, x),
    "elu": nn.elu,
    "gelu": _gelu,
    "silu": nn.silu,
    "prelu": lambda x, weight, dim: jnp.where(x > 0, x, weight[:, None] * x),
    "relu": nn.relu,
    "relu6": nn.relu6,
    "hardtanh": lambda x, min_val, max_val: jnp.clip(x, min_val, max_val),
    "leaky_relu": nn.leaky_relu,
    "celu": nn.celu,
    "selu": nn.selu,
    "mish": nn.mish,
    "softplus": lambda x, beta, threshold: nn.softplus(beta * x) / beta,
    "sigmoid": nn.sigmoid,
    "tanh": jnp.tanh,
    "logsigmoid": nn.log_sigmoid,
    "hardsigmoid": nn.hard_sigmoid,
    "hardswish": nn.hard_swish,
    "tanhshrink": lambda x: x - jnp.tanh(x),
    "softsign": nn.soft_sign,
    "quick_gelu": lambda x: x * nn.sigmoid(1.702 * x),
    "relu_squared": lambda x: jnp.square(nn.relu(x)),
    "softcap": lambda x, cap: cap * jnp.tanh(x / cap),
    "soft_threshold": lambda x, threshold, dim: _softshrink(x, threshold),
    "rrelu": lambda x, slopes: jnp.where(x > 0, x, x * slopes),
    "xielu": _xielu,
    "sine": lambda x, omega: jnp.sin(omega * x),
    "snake": lambda x, alpha, **params: _snake_beta(x, alpha, alpha, **params),
    "snake_beta": _snake_beta,
    "dyt": lambda x, alpha, weight, bias, dim: weight * jnp.tanh(alpha * x) + bias,
    "sigmoid_glu": lambda gate, up: nn.sigmoid(gate) * up,
    "swiglu": lambda gate, up: nn.silu(gate) * up,
    "geglu": lambda gate, up, approximate: _gelu(gate, approximate) * up,
    "reglu": lambda gate, up: nn.relu(gate) * up,
    "clamped_swiglu": _clamped_swiglu,
    "glu": lambda x, dim: nn.glu(x, dim),
    "softmax": lambda x, dim, **_: nn.softmax(x, dim),
    "log_softmax": lambda x, dim, **_: nn.log_softmax(x, dim),
    "softmin": lambda x, dim, **_: nn.softmax(-x, dim),
    "logsumexp": lambda x, dim: nn.logsumexp(x, dim),
}
TABLE |= {f"weighted_{name}": times_weight(TABLE[name]) for name in WEIGHTED_GATES}


def prepare(work: Work) -> list[Runner]:
    for name, value in _SETTINGS.items():
        jax.config.update(name, value)  # type: ignore[no-untyped-call, unused-ignore]
    function = functools.partial(look_up(TABLE, work), **work.params)
    require_contiguous(work)
    compute, arrays = autodiff.derive(jnp, jax.vjp, function, work)
    inputs = [jax.device_put(array) for array in arrays]
    outputs = tuple(jnp.zeros(array.shape, array.dtype) for array in work.outputs)
    jitted = jax.jit(lambda _, *rest: compute(*rest), donate_argnums=0, keep_unused=True)

    def call() -> None:
        nonlocal outputs
        outputs = jitted(outputs, *inputs)
        outputs[0].block_until_ready()

    def results() -> list[Any]:
        call()
        return [np.array(output) for output in outputs]  # A view would block the next donation.

    return [Runner(call, results)]
