"""A sample call of every op and choice in the registry, for the tests of `nonlin.torch`."""

from dataclasses import dataclass, field

import pytest
import torch

import nonlin
from nonlin.torch import functional, nn
from nonlin.torch._ops import TORCH_OPS


@dataclass
class Case:
    name: str
    params: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)

    def __post_init__(self):
        self.op = nonlin.ops[self.name]
        self.names = TORCH_OPS[self.name]
        self.function = getattr(functional, self.name)
        self.values = tuple(self.params.get(p.name, p.default) for p in self.op.params)
        self.has_row_weight = self.name.startswith("weighted_")  # Its module takes that too.
        self.inplace = self.options.get("inplace", False)

    def __str__(self):
        return "-".join([self.name, *map(str, self.params.values()), *self.options])

    def inputs(self, shape=(2, 4), dtype=torch.float64, requires_grad=True):
        generator = torch.Generator().manual_seed(1)
        tensors = [
            0.2 + torch.rand(shape[0 if self.has_row_weight else 1], generator=generator)
            if tensor.role == "weight"
            else 2 * torch.randn(shape, generator=generator)
            for tensor in self.op.inputs
            if tensor.role != "element_weight"
        ]
        return tuple(tensor.to(dtype).requires_grad_(requires_grad) for tensor in tensors)

    def ours(self, x, *others):
        x = x.clone() if self.inplace else x
        return self.function(x, *others, **self.params, **self.options)

    def theirs(self, x, *others):
        if self.name == "rrelu":
            return torch.nn.functional.rrelu(x.clone() if self.inplace else x, inplace=self.inplace)
        if self.name == "logsumexp":
            return torch.logsumexp(x, *self.values)
        if self.inplace:
            return self.names.standard(x.clone(), *self.values, inplace=True)
        return self.names.standard(x, *others, *self.values)

    def module(self):
        return getattr(nn, self.names.module)(**self.params, **self.options).eval()


_PARAMS = {
    "threshold": {"threshold": 0.25, "value": -2.0},
    "softcap": {"cap": 1.5},
    "elu": {"alpha": 0.7},
    "celu": {"alpha": 1.3},
    "softplus": {"beta": 2.0},
    "geglu": {"approximate": "tanh"},
    "clamped_swiglu": {"limit": 2.0},
    "weighted_geglu": {"approximate": "tanh"},
    "weighted_clamped_swiglu": {"limit": 2.0},
    "soft_threshold": {"dim": 1},
    "jumprelu": {"dim": 1},
    "xielu": {"dim": 1, "beta": 0.25},
    "sine": {"omega": 1.5},
    "snake_beta": {"eps": 0.25},
    "dyt": {"dim": 1},
    "glu": {"dim": 1},
    **{name: {"dim": 1} for name, op in nonlin.ops.items() if op.family in ("row", "reduction")},
}


def _other_choices():
    for case in PLAIN:
        for param, value in zip(case.op.params, case.values, strict=True):
            for choice in param.choices:
                if choice != value:
                    yield Case(case.name, case.params | {param.name: choice})


PLAIN = [Case(name, _PARAMS.get(name, {})) for name in nonlin.ops if name in TORCH_OPS]
IN_PLACE = [Case(c.name, c.params, {"inplace": True}) for c in PLAIN if c.names.inplace]
ALL = [
    *PLAIN,
    *IN_PLACE,
    *_other_choices(),
    Case("softmax", {"dim": 0, "masked": "zero"}),
    Case("tanh", {}, {"exact_tails": True}),
    Case("sigmoid", {}, {"exact_tails": True}),
    Case("elu", {}, {"inplace": True, "exact_tails": True}),
]


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def named(*names):
    by_name = {case.name: case for case in PLAIN}
    return [by_name[name] for name in names]


def with_gradients(function, inputs):
    y = function(*inputs)
    weights = torch.linspace(-1, 2, y.numel(), dtype=y.dtype).view(y.shape)
    return y, *torch.autograd.grad(y, inputs, weights)
