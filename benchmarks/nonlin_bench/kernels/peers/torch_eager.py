"""PyTorch eager: ATen's `out` kernels where they exist, and else the functions and autograd."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from nonlin_bench.kernels.case import ALLOCATING
from nonlin_bench.kernels.memory import Array
from nonlin_bench.kernels.peers import WEIGHTED_GATES, UnsupportedError, look_up, times_weight
from nonlin_bench.kernels.work import Work
from nonlin_bench.timing import Runner

aten = torch.ops.aten

# It takes the pass's inputs and the op's parameters by name, and `out`.
Kernel = Callable[[SimpleNamespace], Any]


class Entry(NamedTuple):
    function: Callable[..., torch.Tensor]  # With nonlin's arguments.
    forward: Kernel | None = None
    backward: Kernel | None = None
    backward_from_output: Kernel | None = None


def _clamped_swiglu(gate: Any, up: Any, alpha: float, limit: float, offset: float) -> Any:
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + offset)


def _jumprelu(x: Any, threshold: Any, bandwidth: float, **_: int) -> Any:
    near = (x - threshold).detach().abs() < bandwidth / 2
    # Zero, but its slope in the threshold is the straight-through estimate.
    estimator = (threshold.square() - threshold.detach().square()) / (2 * bandwidth)
    return x * (x > threshold) - near * estimator


def _xielu(x: Any, alpha_p: Any, alpha_n: Any, beta: float, eps: float, **_: int) -> Any:
    """As in the `transformers` library."""
    left = (torch.expm1(x.clamp(max=eps)) - x) * alpha_n + beta * x
    return torch.where(x > 0, alpha_p * x * x + beta * x, left)


def _snake_beta(x: Any, alpha: Any, beta: Any, eps: float, **_: int) -> Any:
    """As in DAC and BigVGAN."""
    return x + (beta[:, None] + eps).reciprocal() * torch.sin(alpha[:, None] * x).pow(2)


_SELU = (1.6732632423543772, 1.0507009873554805, 1)

TABLE = {
    "hardshrink": Entry(
        functional.hardshrink,
        lambda a: aten.hardshrink.out(a.x, a.lambd, out=a.out),
        lambda a: aten.hardshrink_backward.grad_input(a.grad, a.x, a.lambd, grad_input=a.out),
    ),
    "softshrink": Entry(
        functional.softshrink,
        lambda a: aten.softshrink.out(a.x, a.lambd, out=a.out),
        lambda a: aten.softshrink_backward.grad_input(a.grad, a.x, a.lambd, grad_input=a.out),
    ),
    "threshold": Entry(
        functional.threshold,
        lambda a: aten.threshold.out(a.x, a.threshold, a.value, out=a.out),
        lambda a: aten.threshold_backward.grad_input(a.grad, a.x, a.threshold, grad_input=a.out),
    ),
    "elu": Entry(
        functional.elu,
        lambda a: aten.elu.out(a.x, a.alpha, out=a.out),
        lambda a: aten.elu_backward.grad_input(a.grad, a.alpha, 1, 1, False, a.x, grad_input=a.out),
        lambda a: aten.elu_backward.grad_input(a.grad, a.alpha, 1, 1, True, a.y, grad_input=a.out),
    ),
    "gelu": Entry(
        functional.gelu,
        lambda a: aten.gelu.out(a.x, approximate=a.approximate, out=a.out),
        lambda a: aten.gelu_backward.grad_input(
            a.grad, a.x, approximate=a.approximate, grad_input=a.out
        ),
    ),
    "silu": Entry(
        functional.silu,
        lambda a: aten.silu.out(a.x, out=a.out),
        lambda a: aten.silu_backward.grad_input(a.grad, a.x, grad_input=a.out),
    ),
    "prelu": Entry(lambda x, weight, dim: functional.prelu(x, weight)),
    "relu": Entry(
        functional.relu,
        lambda a: aten.clamp_min.out(a.x, 0, out=a.out),  # relu.out allocates, then copies.
        lambda a: aten.threshold_backward.grad_input(a.grad, a.x, 0, grad_input=a.out),
        lambda a: aten.threshold_backward.grad_input(a.grad, a.y, 0, grad_input=a.out),
    ),
    "relu6": Entry(
        functional.relu6,
        lambda a: aten.hardtanh.out(a.x, 0, 6, out=a.out),
        lambda a: aten.hardtanh_backward.grad_input(a.grad, a.x, 0, 6, grad_input=a.out),
    ),
    "hardtanh": Entry(
        functional.hardtanh,
        lambda a: aten.hardtanh.out(a.x, a.min_val, a.max_val, out=a.out),
        lambda a: aten.hardtanh_backward.grad_input(
            a.grad, a.x, a.min_val, a.max_val, grad_input=a.out
        ),
    ),
    "leaky_relu": Entry(
        functional.leaky_relu,
        lambda a: aten.leaky_relu.out(a.x, a.negative_slope, out=a.out),
        lambda a: aten.leaky_relu_backward.grad_input(
            a.grad, a.x, a.negative_slope, False, grad_input=a.out
        ),
    ),
    "celu": Entry(
        functional.celu,
        lambda a: aten.elu.out(a.x, a.alpha, 1, 1 / a.alpha, out=a.out),
        lambda a: aten.elu_backward.grad_input(
            a.grad, a.alpha, 1, 1 / a.alpha, False, a.x, grad_input=a.out
        ),
    ),
    "selu": Entry(
        functional.selu,
        lambda a: aten.elu.out(a.x, *_SELU, out=a.out),
        lambda a: aten.elu_backward.grad_input(a.grad, *_SELU, False, a.x, grad_input=a.out),
    ),
    "mish": Entry(functional.mish, lambda a: aten.mish.out(a.x, out=a.out)),
    "softplus": Entry(
        functional.softplus,
        lambda a: aten.softplus.out(a.x, a.beta, a.threshold, out=a.out),
        lambda a: aten.softplus_backward.grad_input(
            a.grad, a.x, a.beta, a.threshold, grad_input=a.out
        ),
    ),
    "sigmoid": Entry(
        torch.sigmoid,
        lambda a: aten.sigmoid.out(a.x, out=a.out),
        None,
        lambda a: aten.sigmoid_backward.grad_input(a.grad, a.y, grad_input=a.out),
    ),
    "tanh": Entry(
        torch.tanh,
        lambda a: aten.tanh.out(a.x, out=a.out),
        None,
        lambda a: aten.tanh_backward.grad_input(a.grad, a.y, grad_input=a.out),
    ),
    "logsigmoid": Entry(functional.logsigmoid, lambda a: aten.log_sigmoid.out(a.x, out=a.out)),
    "hardsigmoid": Entry(
        functional.hardsigmoid,
        lambda a: aten.hardsigmoid.out(a.x, out=a.out),
        lambda a: aten.hardsigmoid_backward.grad_input(a.grad, a.x, grad_input=a.out),
    ),
    "hardswish": Entry(functional.hardswish, lambda a: aten.hardswish.out(a.x, out=a.out)),
    "tanhshrink": Entry(functional.tanhshrink),
    "softsign": Entry(functional.softsign),
    "quick_gelu": Entry(lambda x: x * torch.sigmoid(1.702 * x)),
    "relu_squared": Entry(lambda x: torch.relu(x).square()),
    "softcap": Entry(lambda x, cap: cap * torch.tanh(x / cap)),
    "soft_threshold": Entry(
        lambda x, threshold, dim: x.sign() * torch.relu(x.abs() - threshold),
        lambda a: torch.sub(a.x, torch.clamp(a.x, -a.threshold, a.threshold, out=a.out), out=a.out),
    ),
    "jumprelu": Entry(_jumprelu, lambda a: torch.mul(a.x, a.x > a.threshold, out=a.out)),
    "rrelu": Entry(lambda x, slopes: torch.where(x > 0, x, x * slopes)),
    "xielu": Entry(_xielu),
    "sine": Entry(
        lambda x, omega: torch.sin(omega * x), lambda a: torch.mul(a.x, a.omega, out=a.out).sin_()
    ),
    "snake": Entry(lambda x, alpha, **params: _snake_beta(x, alpha, alpha, **params)),
    "snake_beta": Entry(_snake_beta),
    "dyt": Entry(lambda x, alpha, weight, bias, dim: weight * torch.tanh(alpha * x) + bias),
    "sigmoid_glu": Entry(
        lambda gate, up: torch.sigmoid(gate) * up,
        lambda a: aten.sigmoid.out(a.gate, out=a.out).mul_(a.up),
    ),
    "swiglu": Entry(
        lambda gate, up: functional.silu(gate) * up,
        lambda a: aten.silu.out(a.gate, out=a.out).mul_(a.up),
    ),
    "geglu": Entry(
        lambda gate, up, approximate: functional.gelu(gate, approximate=approximate) * up,
        lambda a: aten.gelu.out(a.gate, approximate=a.approximate, out=a.out).mul_(a.up),
    ),
    "reglu": Entry(
        lambda gate, up: torch.relu(gate) * up,
        lambda a: aten.clamp_min.out(a.gate, 0, out=a.out).mul_(a.up),
    ),
    "clamped_swiglu": Entry(_clamped_swiglu),
    "glu": Entry(
        functional.glu,
        lambda a: aten.glu.out(a.x, a.dim, out=a.out),
        lambda a: aten.glu_backward.grad_input(a.grad, a.x, a.dim, grad_input=a.out),
    ),
    "softmax": Entry(
        lambda x, dim, **_: torch.softmax(x, dim),
        lambda a: aten._softmax.out(a.x, a.dim, False, out=a.out),
        None,
        lambda a: aten._softmax_backward_data.out(a.grad, a.y, a.dim, a.y.dtype, grad_input=a.out),
    ),
    "log_softmax": Entry(
        lambda x, dim, **_: torch.log_softmax(x, dim),
        lambda a: aten._log_softmax.out(a.x, a.dim, False, out=a.out),
        None,
        lambda a: aten._log_softmax_backward_data.out(a.grad, a.y, a.dim, a.y.dtype, out=a.out),
    ),
    "softmin": Entry(lambda x, dim, **_: functional.softmin(x, dim)),
    "logsumexp": Entry(lambda x, dim: torch.logsumexp(x, dim)),
}
TABLE |= {f"weighted_{name}": Entry(times_weight(TABLE[name].function)) for name in WEIGHTED_GATES}
_ROW_BACKWARDS = {
    "softmax": aten._softmax_backward_data,
    "log_softmax": aten._log_softmax_backward_data,
}
# Below this, calling `torch.ops` with `out` costs more than the function's allocation does.
_SHORT = 4096


def to_tensor(array: Array) -> torch.Tensor:
    """Over the same memory."""
    if isinstance(array, torch.Tensor):
        return array.detach()
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _double_backward_from_output(work: Work) -> Callable[[], Any]:
    """Autograd through the op that PyTorch's own backward pass runs."""
    backward = look_up(_ROW_BACKWARDS, work)
    grad_grad, grad, y = map(to_tensor, work.inputs.values())
    varied = [grad.requires_grad_(), y.requires_grad_()]
    d_x = backward(*varied, work.params["dim"], y.dtype)
    return functools.partial(torch.autograd.grad, d_x, varied, grad_grad, retain_graph=True)


def _through_autograd(function: Callable[..., torch.Tensor], work: Work) -> Callable[[], Any]:
    """The pass alone: the graph is built beforehand, and kept."""
    primals = [to_tensor(array) for array in work.primals]
    if work.case.pass_name == "forward":
        return lambda: (function(*primals),)
    if work.case.pass_name == "double_backward_from_output":
        return _double_backward_from_output(work)
    varied = [tensor.requires_grad_() for tensor in primals[: work.differentiable]]
    grad = to_tensor(work.inputs["grad"])
    if work.case.pass_name == "backward_and_value":
        return lambda: (*torch.autograd.grad(y := function(*primals), varied, grad), y)
    y = function(*primals)
    if work.case.pass_name != "double_backward":
        return functools.partial(torch.autograd.grad, y, varied, grad, retain_graph=True)
    gradients = torch.autograd.grad(y, varied, grad.requires_grad_(), create_graph=True)
    cotangents = [to_tensor(array) for array in work.inputs.values()][: len(varied)]
    call = functools.partial(
        torch.autograd.grad, gradients, [grad, *varied], cotangents, True, allow_unused=True
    )
    try:
        call()
    except RuntimeError as error:
        if "is not implemented" not in str(error):
            raise
        raise UnsupportedError("it lacks the pass") from error
    return call


@contextlib.contextmanager
def _onednn(enabled: bool) -> Iterator[None]:
    before = torch.backends.mkldnn.enabled
    torch.backends.mkldnn.enabled = enabled  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


def _kernel_runner(kernel: Kernel, work: Work) -> Runner:
    tensors = {name: to_tensor(array) for name, array in work.inputs.items()}
    named = SimpleNamespace(**tensors, **work.params, out=to_tensor(work.outputs[0]))
    call = functools.partial(kernel, named)
    return Runner(call, functools.partial(work.written_by, call))


def _into_contiguous(call: Callable[[], Any]) -> Callable[[], Any]:
    """A result that PyTorch allocates keeps its input's layout, which is less work."""
    return lambda: [None if result is None else result.contiguous() for result in call()]


def _function_runner(entry: Entry, work: Work, note: str) -> Runner:
    call = _through_autograd(functools.partial(entry.function, **work.params), work)
    if work.case.layout == "transposed":
        call = _into_contiguous(call)
    return Runner(call, lambda: [None if t is None else t.detach() for t in call()], note=note)


def prepare(work: Work) -> list[Runner]:
    torch.set_num_threads(work.case.threads)
    entry, case = look_up(TABLE, work), work.case
    if case.layout in ALLOCATING:
        runners = [_function_runner(entry, work, "")]
    elif kernel := getattr(entry, case.pass_name, None):
        runners = [_kernel_runner(kernel, work)]
        if case.size < _SHORT and case.pass_name == "forward":
            runners.append(_function_runner(entry, work, "allocates its results, which is faster"))
    else:
        note = "allocates its results, having no `out` kernel for this"
        runners = [_function_runner(entry, work, note)]
    if work.name not in ("gelu", "geglu") or case.device != "cpu":
        return runners
    # GELU goes through oneDNN by default, which wins on long calls and loses on short ones.
    return [
        dataclasses.replace(runner, setting=functools.partial(_onednn, enabled))
        for runner in runners
        for enabled in (True, False)
    ]
