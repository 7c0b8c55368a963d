"""Each pass means what PyTorch's autograd means by it. Accuracy is the C++ suite's business."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import nonlin
from support import make_inputs, required_params, results_of


def clamped_swiglu(gate, up, alpha=1.702, limit=7, offset=1):
    gate = gate.clamp(max=limit)
    return gate * torch.sigmoid(alpha * gate) * (up.clamp(-limit, limit) + offset)


def snake_beta(x, alpha, beta):
    along = (-1,) + (1,) * (x.dim() - 2)
    return x + torch.sin(alpha.view(along) * x) ** 2 / (beta.view(along) + 1e-9)


class JumpRelu(torch.autograd.Function):
    """With the straight-through estimator, whose backward autograd can differentiate again."""

    @staticmethod
    def forward(context, x, threshold, bandwidth):
        context.save_for_backward(x, threshold)
        context.bandwidth = bandwidth
        return x * (x > threshold)

    @staticmethod
    def backward(context, grad):
        x, threshold = context.saved_tensors
        near = (x - threshold).abs() < context.bandwidth / 2
        d_threshold = -threshold / context.bandwidth * (grad * near).sum_to_size(threshold.shape)
        return grad * (x > threshold), d_threshold, None


# Where torch.nn.functional has no such op, spells it otherwise, or cannot differentiate it twice.
FORMULAS = {
    "hardsigmoid": lambda x: (x / 6 + 0.5).clamp(0, 1),
    "quick_gelu": lambda x: x * torch.sigmoid(1.702 * x),
    "relu_squared": lambda x: x.relu() ** 2,
    "softcap": lambda x, cap: cap * torch.tanh(x / cap),
    "soft_threshold": lambda x, threshold: x.sign() * (x.abs() - threshold.relu()).relu(),
    "jumprelu": lambda x, threshold, bandwidth=0.001: JumpRelu.apply(x, threshold, bandwidth),
    "rrelu": lambda x, slopes: torch.where(x > 0, x, x * slopes),
    "xielu": lambda x, alpha_p, alpha_n: (
        x / 2 + torch.where(x > 0, alpha_p * x * x, alpha_n * (x.clamp(max=-1e-6).expm1() - x))
    ),
    "sine": lambda x: torch.sin(30 * x),
    "snake": lambda x, alpha: snake_beta(x, alpha, alpha),
    "snake_beta": snake_beta,
    "dyt": lambda x, alpha, weight, bias: weight * torch.tanh(alpha * x) + bias,
    "sigmoid_glu": lambda gate, up: gate.sigmoid() * up,
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "geglu": lambda gate, up, **params: functional.gelu(gate, **params) * up,
    "reglu": lambda gate, up: gate.relu() * up,
    "clamped_swiglu": clamped_swiglu,
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "softmin": lambda x: (-x).softmax(-1),
    "logsumexp": lambda x: x.logsumexp(-1),
}


def times_weight(gated):
    return lambda gate, up, weight, **params: gated(gate, up, **params) * weight[:, None, None]


FORMULAS |= {
    name: times_weight(FORMULAS[name.removeprefix("weighted_")])
    for name in nonlin.ops
    if name.startswith("weighted_")
}
# log_prob has several results and an input with no gradient: test_log_prob.py compares it.
CASES = [pytest.param(op, {}, id=name) for name, op in nonlin.ops.items() if name != "log_prob"] + [
    pytest.param(nonlin.gelu, {"approximate": "tanh"}, id="gelu-tanh"),
    pytest.param(nonlin.elu, {"alpha": 0.7}, id="elu-0.7"),
    pytest.param(nonlin.geglu, {"approximate": "tanh"}, id="geglu-tanh"),
    pytest.param(nonlin.weighted_geglu, {"approximate": "tanh"}, id="weighted_geglu-tanh"),
    pytest.param(nonlin.weighted_clamped_swiglu, {"limit": 1, "offset": 3}, id="weighted-clamped"),
    pytest.param(nonlin.jumprelu, {"bandwidth": 3}, id="jumprelu-wide"),
    pytest.param(nonlin.clamped_swiglu, {"alpha": 1.25, "limit": 1, "offset": 3}, id="clamped-1"),
]


def gradients(outputs, inputs, cotangents):
    total = sum((y * cotangent).sum() for y, cotangent in zip(outputs, cotangents, strict=True))
    total = total + sum(0 * x.sum() for x in inputs)  # So that a constant has a gradient too.
    return torch.autograd.grad(total, inputs, create_graph=True)


def random_like(tensors, seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(each.shape, dtype=each.dtype, generator=generator) for each in tensors]


@pytest.mark.parametrize(("op", "params"), CASES)
def test_every_pass_agrees_with_autograd(op, params):
    def compute(name, tensors, **options):
        return results_of(op.passes[name], *(t.detach() for t in tensors), **params, **options)

    def check(actual, expected):
        for result, reference in zip(actual, expected, strict=True):
            np.testing.assert_allclose(result.detach(), reference.detach(), 1e-7, 1e-9)

    inputs = [torch.from_numpy(each).requires_grad_() for each in make_inputs(op)]
    formula = FORMULAS.get(op.name) or getattr(functional, op.name, None)
    assert formula, f"PyTorch lacks {op.name}: give it a row in FORMULAS"
    y = formula(*inputs, **required_params(op), **params)
    check(compute("forward", inputs), [y])

    grad = random_like([y], 1)[0].requires_grad_()
    grad_grads = random_like(inputs, 2)
    first = gradients([y], inputs, [grad])
    for order in (1, 2, 3):
        options = {"order": order} if order > 1 else {}
        has = {name for name, run in op.passes.items() if order <= run.max_order}
        second = gradients(first, [grad, *inputs], grad_grads)
        if "backward" in has:
            check(compute("backward", [grad, *inputs], **options), first)
        if "backward_and_value" in has:
            check(compute("backward_and_value", [grad, *inputs]), [*first, y])
        if "backward_from_output" in has:
            check(compute("backward_from_output", [grad, y], **options), first)
        if "double_backward" in has:
            check(compute("double_backward", [*grad_grads, grad, *inputs], **options), second)
        if "double_backward_from_output" in has:
            d_grad, d_y = compute("double_backward_from_output", [*grad_grads, grad, y], **options)
            check([d_grad, *gradients([y], inputs, [d_y])], second)
        first = gradients(first, inputs, map(torch.ones_like, first))
