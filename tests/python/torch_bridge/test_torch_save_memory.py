"""`patch(model, save_memory=True)`: less is kept, and every derivative stays right."""

import gc
import weakref

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from patch_support import (
    Gated,
    Holder,
    Lora,
    Swish,
    assert_same,
    outcome,
    patched_copy,
    sample,
    saved_bytes,
)

HIDDEN_BYTES = 3 * 5 * 6 * 8


def mlp(*middle):
    return nn.Sequential(nn.Linear(4, 6), *middle, nn.Linear(6, 4))


MODELS = {
    "twin": lambda: mlp(nn.GELU()),
    "look-alike": lambda: mlp(Swish(), nn.Dropout(0)),
    "function": lambda: mlp(Holder(F.mish)),
    "gated": Gated,
    "lora": lambda: nn.Sequential(nn.Linear(4, 6), nn.SiLU(), lora_down()),
}


def lora_down():
    layer = Lora(nn.Linear(6, 4))
    layer.in_features = 6
    return layer


def pair(name):
    torch.manual_seed(0)
    stock = MODELS[name]().double()
    return patched_copy(stock, save_memory=True)[0], stock


@pytest.mark.parametrize("name", MODELS)
def test_the_activations_output_is_not_saved(name):
    ours, stock = pair(name)
    plain, _ = patched_copy(stock)
    assert saved_bytes(ours, sample()) == saved_bytes(plain, sample()) - HIDDEN_BYTES
    assert_same(ours, stock)


@pytest.mark.parametrize("name", ["twin", "gated"])
def test_the_output_is_freed_before_backward_and_the_input_after_it(name):
    ours, _ = pair(name)
    linears, storages = [each for each in ours.modules() if isinstance(each, nn.Linear)], []

    def watch(tensor):
        storages.append(weakref.ref(tensor.untyped_storage()))

    linears[0].register_forward_hook(lambda _, inputs, output: watch(output))
    linears[-1].register_forward_hook(lambda _, inputs, output: watch(inputs[0]))
    gc.disable()  # A cycle must not be what keeps or frees them.
    try:
        loss = ours(sample()).sum()
        assert [each() is None for each in storages] == [False, True]
        loss.backward()
        assert [each() is None for each in storages] == [True, True]
    finally:
        gc.enable()


@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Tanh(), nn.ELU(inplace=True)])
def test_an_activation_that_keeps_no_input_is_not_recomputed(activation):
    stock = mlp(activation).double()
    ours, report = patched_copy(stock, save_memory=True)
    assert not report.recomputed
    assert saved_bytes(ours, sample()) <= saved_bytes(stock, sample())


@pytest.mark.parametrize(("name", "orders"), [("twin", 5), ("look-alike", 4), ("gated", 4)])
def test_derivatives_are_right_at_every_order(name, orders):
    def derivatives(model):
        leaves = [sample(), *list(model.parameters())[:-1]]
        total, found = model(leaves[0]).sin().sum(), []
        for _ in range(orders):
            found.append(torch.autograd.grad(total, leaves, create_graph=True))
            total = sum(each.sin().mean() for each in found[-1])
        return found

    torch.testing.assert_close(*map(derivatives, pair(name)))


@pytest.mark.parametrize("name", ["twin", "gated"])
def test_forward_mode_and_torch_func_work(name):
    def derivatives(model):
        x = sample(2, 4)
        with torch.autograd.forward_ad.dual_level():
            y = model(torch.autograd.forward_ad.make_dual(x, torch.ones_like(x)))
            tangent = torch.autograd.forward_ad.unpack_dual(y).tangent
        through_tangent = torch.autograd.grad(tangent.square().sum(), list(model.parameters())[:-1])
        hessian = torch.func.hessian(lambda x: model(x).sin().sum())
        return tangent, through_tangent, torch.vmap(hessian)(x)

    torch.testing.assert_close(*map(derivatives, pair(name)))


@pytest.mark.parametrize("name", ["twin", "gated"])
def test_checkpointing_and_offloading_work(name):
    (ours, stock), x = pair(name), sample(5, 3, 4).transpose(0, 1)

    def offloaded(x):
        with torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t):
            return ours(x)

    for call in (offloaded, lambda x: checkpoint(ours, x, use_reentrant=False)):
        torch.testing.assert_close(outcome(ours, x, call), outcome(stock, x))


def test_an_output_that_is_changed_in_place_is_saved_as_it_is():
    ours, stock = pair("twin")
    for model in (ours, stock):
        model[1].register_forward_hook(lambda _, inputs, output: output.add_(1))
    assert_same(ours, stock)


def test_a_weight_that_is_changed_before_backward_is_an_error():
    ours, _ = pair("twin")
    loss = ours(sample()).sum()
    with torch.no_grad():
        ours[-1].weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_the_compiler_does_not_save_the_output_either():
    (ours, stock), x = pair("gated"), sample()
    backend = "aot_eager_decomp_partition"
    compiled = torch.compile(ours, fullgraph=True, backend=backend)
    torch.testing.assert_close(outcome(ours, x, compiled), outcome(stock, x))
    assert saved_bytes(compiled, x) == 2 * HIDDEN_BYTES + 8
