"""Solves u'' = -π² sin(πx) on [0, 1], with u(0) = u(1) = 0, by a physics-informed net in JAX.

The loss holds the net's second derivative, so its gradient takes the activation's third.
"""

import jax
import jax.numpy as jnp
from jax import Array

import nonlin.jax

WIDTH = 32
STEPS = 1000


def net(weights: Array, x: Array) -> Array:
    slope, shift, mix = weights
    return x * (1 - x) * jnp.dot(mix, nonlin.jax.silu(slope * x + shift))


def loss(weights: Array, points: Array) -> Array:
    curvature = jax.vmap(jax.hessian(net, 1), (None, 0))(weights, points)
    return jnp.mean((curvature + jnp.pi**2 * jnp.sin(jnp.pi * points)) ** 2)


@jax.jit
def step(weights: Array, velocity: Array, points: Array) -> tuple[Array, Array]:
    velocity = 0.9 * velocity - 1e-3 * jax.grad(loss)(weights, points)
    return weights + velocity, velocity


def solve() -> float:
    """Train the net, and return its largest error."""
    points = jnp.linspace(0, 1, 64)
    weights = jax.random.normal(jax.random.key(0), (3, WIDTH)) * jnp.array([[1], [1], [0.1]])
    velocity = jnp.zeros_like(weights)
    for _ in range(STEPS):
        weights, velocity = step(weights, velocity, points)
    solution = jax.vmap(net, (None, 0))(weights, points)
    return float(jnp.abs(solution - jnp.sin(jnp.pi * points)).max())


if __name__ == "__main__":
    print(f"largest error: {solve():.1e}")
