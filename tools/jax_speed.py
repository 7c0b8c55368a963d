"""Times nonlin.jax beside jax.nn under jit. Prints jax.nn's time over nonlin's, as a table."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

import nonlin.jax
from nonlin.bench.timing import Runner, interleave

Function = Callable[..., Any]
COLUMNS = 512

# nonlin's function, and JAX's.
OPS: dict[str, tuple[Function, Function]] = {
    "relu": (nonlin.jax.relu, jax.nn.relu),
    "tanh": (nonlin.jax.tanh, jax.nn.tanh),
    "silu": (nonlin.jax.silu, jax.nn.silu),
    "elu": (nonlin.jax.elu, jax.nn.elu),
    "gelu": (nonlin.jax.gelu, partial(jax.nn.gelu, approximate=False)),
    "gelu:tanh": (partial(nonlin.jax.gelu, approximate="tanh"), jax.nn.gelu),
    "mish": (nonlin.jax.mish, jax.nn.mish),
    "softmax": (nonlin.jax.softmax, jax.nn.softmax),
}


def alone(f: Function, x: Array, other: Array, matrix: Array) -> Any:
    return f(x)


def with_gradient(f: Function, x: Array, other: Array, matrix: Array) -> Any:
    y, pull_back = jax.vjp(f, x)
    return y, pull_back(other)


def in_a_chain(f: Function, x: Array, other: Array, matrix: Array) -> Any:
    return x + other * f(x + matrix[0])


def second_derivative(f: Function, x: Array, other: Array, matrix: Array) -> Any:
    def derivative(g: Function) -> Function:
        return lambda x: jax.vjp(g, x)[1](other)[0]

    return derivative(derivative(f))(x)


def in_an_mlp(f: Function, x: Array, other: Array, matrix: Array) -> Any:
    return jax.grad(lambda m: ((f(x @ m + m[0]) @ m.T - other) ** 2).sum())(matrix)


JOBS: dict[str, Function] = {
    "Alone": alone,
    "With its gradient": with_gradient,
    "Second derivative": second_derivative,
    "In a chain": in_a_chain,
    "MLP step": in_an_mlp,
}


def speedup(job: Function, op: str, arrays: Sequence[Array], rounds: int) -> float:
    def runner(f: Function) -> Runner:
        compiled = jax.jit(partial(job, f)).lower(*arrays).compile()
        return Runner(lambda: jax.tree.leaves(compiled(*arrays))[-1].block_until_ready())

    ours, theirs = interleave([runner(f) for f in OPS[op]], rounds, threaded=False)
    return theirs.best / ours.best


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", default=",".join(OPS), help="default: %(default)s")
    parser.add_argument("--dtypes", default="float32,bfloat16", help="default: %(default)s")
    parser.add_argument("--rows", type=int, default=512, help=f"each of {COLUMNS} elements")
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args(argv)
    if unknown := set(args.ops.split(",")) - set(OPS):
        parser.error(f"--ops has {', '.join(sorted(unknown))}; it takes {', '.join(OPS)}")

    rng = np.random.default_rng(0)
    values = [*rng.standard_normal((2, args.rows, COLUMNS))]
    values.append(rng.standard_normal((COLUMNS, COLUMNS)) / COLUMNS**0.5)
    print(f"| Op | dtype | {' | '.join(JOBS)} |\n{'|---' * (2 + len(JOBS))}|")
    for dtype in args.dtypes.split(","):
        arrays = [jax.numpy.asarray(each, dtype) for each in values]
        for op in args.ops.split(","):
            cells = (f"{speedup(job, op, arrays, args.rounds):.2f}" for job in JOBS.values())
            print(f"| `{op}` | {dtype} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
