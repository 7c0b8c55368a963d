"""What is particular to the weighted, gated and row ops."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import nonlin
from support import DTYPES, assert_all_same_bits, assert_same_bits

GATED = [op for op in nonlin.ops.values() if op.family == "gated" and len(op.inputs) == 2]
SPLITS = {
    "packed": lambda both: (both[:, :37], both[:, 37:]),
    "interleaved": lambda both: (both[:, 0::2], both[:, 1::2]),
}


def normal(shape, dtype=np.float32, seed=0):
    return (4 * np.random.default_rng(seed).standard_normal(shape)).astype(dtype)


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
@pytest.mark.parametrize("op", GATED, ids=lambda op: op.name)
def test_halves_are_read_and_written_as_views(op, split):
    for dtype in DTYPES:
        both, grad = normal((5, 74), dtype), normal((5, 37), dtype, seed=1)
        apart = [half.copy() for half in split(both)]
        assert_same_bits(op(*split(both)), op(*apart))
        d_both = np.full_like(both, np.nan)
        op.backward(grad, *split(both), out=split(d_both))
        assert_all_same_bits(split(d_both), op.backward(grad, *apart))
        op.backward(grad, *split(both), out=split(both))
        assert_same_bits(both, d_both)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_an_expert_gets_its_gradients_and_its_result_in_one_pass(split, dtype):
    op = nonlin.weighted_swiglu
    both, grad = normal((5, 74), dtype), normal((5, 37), dtype, seed=1)
    weight = normal(5, np.float64 if dtype == np.float64 else np.float32, seed=2)
    expected = (*op.backward(grad, *split(both), weight), op(*split(both), weight))
    *_, y = op.backward_and_value(grad, *split(both), weight, needs=(False, False, False, True))
    assert_same_bits(y, expected[-1])
    out = (*split(np.full_like(both, np.nan)), None, grad)
    assert_all_same_bits(op.backward_and_value(grad, *split(both), weight, out=out), expected)
    assert_same_bits(grad, y)


@pytest.mark.parametrize("split", SPLITS.values(), ids=SPLITS)
def test_gradients_go_into_the_halves_of_a_torch_tensor(split):
    both, grad = torch.from_numpy(normal((5, 74))), torch.from_numpy(normal((5, 37), seed=1))
    d_both = torch.empty_like(both)
    nonlin.swiglu.backward(grad, *split(both), out=split(d_both))
    gate, up = split(both.requires_grad_())
    (functional.silu(gate) * up).backward(grad)
    torch.testing.assert_close(d_both, both.grad)


def test_overlapping_halves_are_refused():
    x, out = normal(4), np.zeros(6, np.float32)
    with pytest.raises(ValueError, match=r"swiglu.*overlap"):
        nonlin.swiglu.backward(x, x, x, out=(out[:4], out[2:]))
    assert not out.any()


@pytest.mark.parametrize("convert", [np.asfortranarray, torch.from_numpy])
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_glu_halves_any_dim(dim, convert):
    x = normal((2, 6, 4), np.float64)
    tensor = torch.tensor(x, requires_grad=True)
    expected = functional.glu(tensor, dim)
    expected.backward(expected)
    y = nonlin.glu(convert(x), dim)
    assert_allclose(y, expected.detach(), 1e-12)
    assert_allclose(nonlin.glu.backward(y, convert(x), dim), tensor.grad, 1e-9)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_glu_refuses_what_it_cannot_halve(convert):
    for shape, dim in (((2, 3), -1), ((2, 2), 2), ((), -1)):
        with pytest.raises(ValueError, match="glu"):
            nonlin.glu(convert(np.zeros(shape)), dim)


def test_rrelu_trains_and_evaluates_as_torch_does():
    x = torch.from_numpy(normal(99)).requires_grad_()
    slopes = torch.empty(99)
    torch.manual_seed(0)
    expected = torch.ops.aten.rrelu_with_noise(x, slopes, 1 / 8, 1 / 3, True)
    expected.sum().backward()
    with torch.no_grad():
        assert_array_equal(nonlin.rrelu(x, slopes), expected.detach())
        assert_array_equal(nonlin.rrelu.backward(torch.ones(99), x, slopes)[0], x.grad)
        assert_array_equal(nonlin.leaky_relu(x, (1 / 8 + 1 / 3) / 2), functional.rrelu(x))


def test_rrelu_takes_float32_slopes_beside_16_bit_data():
    x, slopes = np.float16([-4, 4]), np.float32([0.25, 0.5])
    assert_same_bits(nonlin.rrelu(x, slopes), np.float16([-1, 4]))
    with pytest.raises(ValueError, match=r"rrelu.*slopes"):
        nonlin.rrelu(x, slopes[:1])


def test_a_negative_soft_threshold_acts_as_zero():
    x = np.array([[3.0, -3.0], [0.5, 0.5]])
    assert_array_equal(nonlin.soft_threshold(x, [1, -1]), [[2, -3], [0, 0.5]])
    assert_array_equal(nonlin.soft_threshold.backward(x, x, [1, -1])[1], [-3, 0])


def test_jumprelus_threshold_learns_within_an_open_window():
    x = np.array([1.75, 1.875, 2, 2.125, 2.25])
    dx, d_threshold = nonlin.jumprelu.backward([1, 2, 4, 8, 16], x, [2], bandwidth=0.5)
    assert_array_equal(dx, [0, 0, 0, 8, 16])
    assert_array_equal(d_threshold, [-2 / 0.5 * 14])


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_masked_row_is_nan_or_zero(dtype):
    x = np.array([[3, -np.inf, 3], [-np.inf] * 3]).astype(dtype)
    assert_array_equal(nonlin.softmax(x).astype(float), [[0.5, 0, 0.5], [np.nan] * 3])
    y = nonlin.softmax(x, masked="zero")
    assert_array_equal(y.astype(float), [[0.5, 0, 0.5], [0] * 3])
    dx = nonlin.softmax.backward_from_output(np.eye(2, 3).astype(dtype), y)
    assert_array_equal(dx.astype(float), [[0.25, 0, -0.25], [0] * 3])


@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "softmin"])
def test_row_ops_work_along_any_dim(name, dim):
    x = torch.from_numpy(normal((3, 5, 7), np.float64)).transpose(0, 2)
    torch.testing.assert_close(nonlin.ops[name](x, dim), getattr(functional, name)(x, dim))


def test_a_dominant_logit_keeps_its_digits():
    assert_allclose(nonlin.log_softmax(np.float32([30, 0]))[0], -np.exp(-30), 1e-6)


@pytest.mark.parametrize("margin", [2, 10, 17, 30, 80])
def test_a_confident_prediction_keeps_the_digits_of_its_gradient(margin):
    y = nonlin.log_softmax(np.float32([margin, 0]))
    gradient = nonlin.log_softmax.backward_from_output(np.float32([1, 0]), y)
    assert_allclose(gradient, np.array([1, -1]) / (1 + np.exp(margin)), rtol=1e-6)


def test_a_nan_threshold_shows():
    for op in (nonlin.jumprelu, nonlin.soft_threshold):
        assert np.isnan(op([1.0, -1.0], [np.nan])).all()


def test_a_number_may_be_a_weights_only_cotangent():
    x = np.float32([-2, 3])
    d_grad, d_x, _ = nonlin.prelu.double_backward(None, 1.0, np.ones_like(x), x, 0.5)
    assert_array_equal(d_grad, [-2, 0])
    assert_array_equal(d_x, [1, 0])
