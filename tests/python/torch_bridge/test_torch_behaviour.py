"""`nonlin.torch` behaves as PyTorch's own functions and modules do."""

import copy
import inspect
import io
import pickle

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close

import nonlin
from nonlin.torch import functional, nn
from nonlin.torch._ops import TORCH_OPS
from torch_cases import ALL, IN_PLACE, PLAIN, each, named, with_gradients

NATIVE = [case for case in PLAIN if case.names.is_native]


def data_of(case, **options):
    inputs = case.inputs(dtype=torch.float32, **options)
    return inputs if case.op.family == "gated" or case.has_row_weight else inputs[:1]


@each([case for case in NATIVE if inspect.isfunction(getattr(F, case.name))])
def test_signatures_are_pytorchs(case):
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert positional(case.function) == positional(getattr(F, case.name))


@each([case for case in PLAIN if case.name != "rrelu"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_results_are_the_kernels_own(case, dtype):
    inputs = case.inputs((16, 4), dtype)
    expected = case.op(*(x.detach() for x in inputs), *case.values)
    assert torch.equal(case.ours(*inputs), expected.to(dtype))
    assert all(d.dtype == dtype for d in with_gradients(case.ours, inputs))


@each(NATIVE)
def test_modules_are_their_twins(case):
    ours, twin = case.module(), getattr(torch.nn, case.names.module)(**case.params).eval()
    assert isinstance(ours, type(twin))
    assert repr(ours) == repr(twin)
    ours.load_state_dict(twin.state_dict(), strict=True)
    (x,) = data_of(case)
    assert_close(ours(x), twin(x))
    assert ours(x).grad_fn.name().startswith("Nonlin")


@each(ALL)
def test_modules_copy_pickle_and_save(case):
    module, file = case.module(), io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module)), loaded):
        assert type(other) is type(module)
        assert repr(other) == repr(module)
        results = [m(*data_of(case, requires_grad=False)) for m in (module, other)]
        assert torch.equal(*results)
    assert pickle.loads(pickle.dumps(case.function)) is case.function


def test_thresholds_are_learned():
    module = nn.SoftThreshold(3, init=0.25, dim=0, dtype=torch.float64)
    y = module(torch.ones(3, 2, dtype=torch.float64))
    y.sum().backward()
    assert list(module.state_dict()) == ["threshold"]
    assert y.unique().tolist() == [0.75]
    assert module.threshold.grad.tolist() == [-2, -2, -2]
    assert functional.soft_threshold(torch.ones(2), 0.25).tolist() == [0.75, 0.75]


def test_rrelu_draws_from_pytorchs_generator():
    x, module = torch.full((1000,), -1.0, requires_grad=True), nn.RReLU(0.2, 0.4)
    torch.manual_seed(0)
    y = module(x)
    y.sum().backward()
    assert 0.2 <= x.grad.min() < 0.21 < 0.39 < x.grad.max() <= 0.4
    assert torch.equal(y, -x.grad)
    torch.manual_seed(0)
    assert torch.equal(module(x), y)
    assert not torch.equal(module(x), y)


@each(IN_PLACE)
def test_in_place(case):
    def overwrite(x):
        return case.function(x, **case.params, inplace=True)

    (leaf,) = case.inputs()
    before = leaf.detach().clone()
    for x in (leaf, leaf[0]):
        with pytest.raises(RuntimeError, match="leaf Variable"):
            overwrite(x)
    assert torch.equal(leaf, before)

    x = leaf.clone()
    kept = x.sin()
    assert overwrite(x) is x
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        kept.sum().backward()

    def through_a_view(x):
        x = x.clone()
        overwrite(x[:, ::2])
        return x

    assert torch.autograd.gradcheck(through_a_view, (leaf,))
    assert overwrite(before) is before
    assert before._version > 0
    assert torch.equal(before, x)


@each([case for case in PLAIN if case.name != "tanhshrink"])  # PyTorch's keeps neither tensor.
def test_a_changed_saved_tensor_is_noticed(case):
    inputs = [x.clone() for x in case.inputs()]
    y = case.ours(*inputs)
    with torch.no_grad():
        (y if case.names.saves == "output" else inputs[0]).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@each(ALL)
def test_inference_mode(case):
    expected = case.ours(*case.inputs())
    with torch.inference_mode():
        y = case.ours(*case.inputs(requires_grad=False))
    assert y.is_inference()
    assert torch.equal(y, expected)


def test_an_inference_tensor_is_not_overwritten_outside_its_mode():
    with torch.inference_mode():
        x = -torch.ones(3)
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        functional.relu_(x)


@each(ALL)
def test_autocast(case):
    for dtype in (torch.float32, torch.bfloat16):
        x, *others = case.inputs(dtype=dtype)
        if case.name == "prelu":
            others = [others[0].float()]
        with torch.autocast("cpu", torch.bfloat16):
            assert_close(case.ours(x, *others), case.theirs(x, *others), atol=0.05, rtol=0.02)


LAYOUTS = {
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "channels_last_thin": lambda x: x[:, :, :1].contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.transpose(0, 3).contiguous().transpose(0, 3),
    "sliced": lambda x: x[..., ::2],
    "broadcast": lambda x: x[:1].expand(x.shape),
}


@each([case for case in PLAIN if case.name != "rrelu"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_are_laid_out_as_pytorchs_on_real_meta_and_fake_tensors(case, layout):
    inputs = [x.detach() for x in case.inputs((2, 4, 3, 6))]
    inputs = [(LAYOUTS[layout](x) if x.dim() > 1 else x).requires_grad_() for x in inputs]
    y, expected = case.ours(*inputs), case.theirs(*inputs)
    assert_close(y, expected)

    def form(x):
        return x.shape, x.dtype, [s for s, n in zip(x.stride(), x.shape, strict=True) if n > 1]

    assert form(y) == form(expected)
    if layout == "channels_last_thin" and case.op.family == "pointwise":
        assert y.stride() == expected.stride()
    metas = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for x in inputs]
    assert form(case.ours(*metas)) == form(y)
    with FakeTensorMode() as mode:
        fakes = [mode.from_tensor(x) for x in inputs]
        found = with_gradients(case.ours, fakes)
    assert form(found[0]) == form(y)
    assert [d.shape for d in found[1:]] == [x.shape for x in inputs]


def test_what_the_kernels_do_not_take_goes_to_pytorch():
    integers, numbers = torch.arange(-2, 3), torch.randn(3, dtype=torch.complex64)
    assert_close(functional.relu(integers), F.relu(integers))
    assert_close(functional.sigmoid(integers), F.sigmoid(integers))
    assert_close(functional.tanh(numbers), F.tanh(numbers))
    sparse = torch.eye(3).neg().to_sparse()
    assert_close(functional.relu(sparse), F.relu(sparse))
    nested = torch.nested.nested_tensor([torch.randn(2), torch.randn(3)], layout=torch.jagged)
    assert_close(functional.gelu(nested).values(), F.gelu(nested).values())
    x = torch.randn(4, requires_grad=True)
    assert_close(functional.leaky_relu(x, 1e20), F.leaky_relu(x, 1e20))
    assert_close(functional.silu(x._neg_view()), F.silu(-x))


def test_subclasses_and_default_devices():
    class Tagged(torch.Tensor):
        pass

    x = torch.linspace(-9, 9, 7)
    y = functional.gelu(x.as_subclass(Tagged))
    assert type(y) is Tagged
    assert torch.equal(y, F.gelu(x))
    with torch.device("meta"):
        assert torch.equal(functional.gelu(x), nonlin.gelu(x))
        assert torch.equal(functional.glu(x[:6]), nonlin.glu(x[:6]))


def test_errors_name_the_op_and_the_argument():
    x = torch.ones(2, 3)
    with pytest.raises(ValueError, match=r"swiglu.*up"):
        functional.swiglu(x, x.T)
    with pytest.raises(ValueError, match=r"softcap.*cap"):
        functional.softcap(x, -1.0)
    with pytest.raises(TypeError, match="gelu: input: must be a Tensor, not ndarray"):
        functional.gelu(x.numpy())


@each(named("gelu", "tanh", "prelu", "swiglu", "softmax"))
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_tracers_see_the_op(case):
    module, inputs = case.module(), data_of(case, requires_grad=False)
    others = [x.flip(0) + 1 for x in inputs]
    traced = [make_fx(module)(*inputs), torch.fx.symbolic_trace(module)]
    if hasattr(torch.jit, "trace"):  # Newer versions of PyTorch have dropped it.
        traced.append(torch.jit.trace(module, inputs))
    for graph in traced:
        assert_close(graph(*others), module(*others))


@pytest.mark.parametrize("name", [k for k, op in nonlin.ops.items() if op.family == "pointwise"])
def test_a_pointwise_op_runs_its_kernels_whether_or_not_the_table_of_names_has_it(name):
    op = nonlin.ops[name]
    params = {param.name: 0.75 for param in op.params if param.default is None}
    x = torch.linspace(-3, 3, 12, dtype=torch.float64, requires_grad=True)
    y = getattr(nn, TORCH_OPS[name].module)(**params)(x)
    assert torch.equal(y, op(x.detach(), **params))
    (d_x,) = torch.autograd.grad(y.sum(), x)
    assert_close(d_x, op.backward(torch.ones_like(y), x.detach(), **params))
