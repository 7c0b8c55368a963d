# Made by `python tools/generate`: do not edit.
# ruff: noqa: E501
# fmt: off
from math import inf
from typing import Any, Literal, overload

from jax import Array
from jax.typing import ArrayLike

def threshold(x: ArrayLike, threshold: float, value: float) -> Array:
    """Replaces elements at or below a threshold.

    value if x <= threshold, else x
    """

def relu(x: ArrayLike) -> Array:
    """The rectified linear unit.

    max(x, 0)
    """

def relu6(x: ArrayLike) -> Array:
    """A ReLU that saturates at 6.

    min(max(x, 0), 6)
    """

def hardtanh(x: ArrayLike, min_val: float = -1.0, max_val: float = 1.0) -> Array:
    """Clamps elements to an interval.

    min(max(x, min_val), max_val)
    """

def leaky_relu(x: ArrayLike, negative_slope: float = 0.01) -> Array:
    """A ReLU with a slope on the left.

    x if x > 0, else negative_slope x
    """

def hardshrink(x: ArrayLike, lambd: float = 0.5) -> Array:
    """Zeroes small elements and keeps the others.

    0 if |x| <= lambd, else x
    """

def softshrink(x: ArrayLike, lambd: float = 0.5) -> Array:
    """Moves elements towards zero, and zeroes those that would cross it.

    0 if |x| <= lambd, else x - sign(x) lambd
    """

def tanhshrink(x: ArrayLike) -> Array:
    """What tanh takes away: a smooth softshrink.

    x - tanh(x)
    """

def elu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """The exponential linear unit.

    x if x > 0, else alpha (exp(x) - 1)
    """

def celu(x: ArrayLike, alpha: float = 1.0) -> Array:
    """The exponential linear unit whose slope is continuous for every alpha.

    x if x > 0, else alpha (exp(x / alpha) - 1)
    """

def selu(x: ArrayLike) -> Array:
    """The scaled exponential linear unit of self-normalising networks.

    1.0507009873554805 elu(x, alpha=1.6732632423543772)
    """

def gelu(x: ArrayLike, approximate: Literal["none", "tanh"] = "none") -> Array:
    """The Gaussian error linear unit.

    x Phi(x); with tanh, x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) / 2
    """

def silu(x: ArrayLike) -> Array:
    """The sigmoid linear unit, also called swish.

    x sigmoid(x)
    """

def mish(x: ArrayLike) -> Array:
    """A smooth, self-gated ReLU.

    x tanh(softplus(x))
    """

def softplus(x: ArrayLike, beta: float = 1.0, threshold: float = 20.0) -> Array:
    """A smooth ReLU.

    x if beta x > threshold, else log(1 + exp(beta x)) / beta
    """

def softsign(x: ArrayLike) -> Array:
    """A sigmoid with polynomial tails.

    x / (1 + |x|)
    """

def sigmoid(x: ArrayLike) -> Array:
    """The logistic function.

    1 / (1 + exp(-x))
    """

def logsigmoid(x: ArrayLike) -> Array:
    """The logarithm of the logistic function.

    -log(1 + exp(-x))
    """

def tanh(x: ArrayLike) -> Array:
    """The hyperbolic tangent.

    tanh(x)
    """

def hardsigmoid(x: ArrayLike) -> Array:
    """A piecewise linear sigmoid.

    min(max(x + 3, 0), 6) / 6
    """

def hardswish(x: ArrayLike) -> Array:
    """A piecewise quadratic swish.

    x hardsigmoid(x)
    """

def quick_gelu(x: ArrayLike) -> Array:
    """The sigmoid approximation of GELU, as CLIP uses it.

    x sigmoid(1.702 x)
    """

def relu_squared(x: ArrayLike) -> Array:
    """The square of a ReLU.

    max(x, 0)^2
    """

def softcap(x: ArrayLike, cap: float) -> Array:
    """Holds elements smoothly within a cap, as is done to logits.

    cap tanh(x / cap)
    """

def prelu(x: ArrayLike, weight: ArrayLike, dim: int = 1) -> Array:
    """A leaky ReLU whose slope is learned, shared or per channel.

    x if x > 0, else weight x
    """

def soft_threshold(x: ArrayLike, threshold: ArrayLike, dim: int = -1) -> Array:
    """A softshrink whose threshold is learned, shared or per feature.

    softshrink(x, max(threshold, 0))
    """

def jumprelu(x: ArrayLike, threshold: ArrayLike, dim: int = -1, bandwidth: float = 0.001) -> Array:
    """Zeroes elements at or below a learned threshold, as in sparse autoencoders.

    0 if x <= threshold, else x
    """

def rrelu(x: ArrayLike, slopes: ArrayLike) -> Array:
    """A leaky ReLU with a random slope for each element, which the caller draws. To evaluate, use leaky_relu with their mean.

    x if x > 0, else slopes x
    """

def swiglu(gate: ArrayLike, up: ArrayLike) -> Array:
    """The SiLU-gated linear unit of Llama and its kin.

    silu(gate) up
    """

def geglu(gate: ArrayLike, up: ArrayLike, approximate: Literal["none", "tanh"] = "none") -> Array:
    """The GELU-gated linear unit of T5 and Gemma.

    gelu(gate) up
    """

def reglu(gate: ArrayLike, up: ArrayLike) -> Array:
    """The ReLU-gated linear unit.

    relu(gate) up
    """

def clamped_swiglu(gate: ArrayLike, up: ArrayLike, alpha: float = 1.702, limit: float = 7.0, offset: float = 1.0) -> Array:
    """The clamped SwiGLU of gpt-oss.

    g sigmoid(alpha g) (min(max(up, -limit), limit) + offset), with g = min(gate, limit)
    """

def glu(x: ArrayLike, dim: int = -1) -> Array:
    """The gated linear unit: the first half of x, gated by the second.

    a sigmoid(b), for the halves a and b of x along dim
    """

def softmax(x: ArrayLike, dim: int = -1, masked: Literal["nan", "zero"] = "nan") -> Array:
    """Turns each row of logits into probabilities.

    exp(x) / sum(exp(x))
    """

def log_softmax(x: ArrayLike, dim: int = -1) -> Array:
    """Turns each row of logits into log-probabilities.

    x - log(sum(exp(x)))
    """

def softmin(x: ArrayLike, dim: int = -1) -> Array:
    """Turns each row of costs into probabilities.

    softmax(-x)
    """

def logsumexp(x: ArrayLike, dim: int = -1) -> Array:
    """Reduces each row of logits to the logarithm of its softmax's denominator.

    log(sum(exp(x)))
    """

def xielu(x: ArrayLike, alpha_p: ArrayLike, alpha_n: ArrayLike, dim: int = -1, beta: float = 0.5, eps: float = -1e-06) -> Array:
    """The expanded integral of ELU, as in Apertus: a learned parabola and exponential.

    alpha_p x^2 + beta x if x > 0, else alpha_n (expm1(min(x, eps)) - x) + beta x
    """

def sine(x: ArrayLike, omega: float = 30.0) -> Array:
    """The periodic activation of SIREN.

    sin(omega x)
    """

def snake(x: ArrayLike, alpha: ArrayLike, dim: int = 1, eps: float = 1e-09) -> Array:
    """The identity with a ripple of learned frequency, as in DAC and BigVGAN.

    x + sin(alpha x)^2 / (alpha + eps)
    """

def snake_beta(x: ArrayLike, alpha: ArrayLike, beta: ArrayLike, dim: int = 1, eps: float = 1e-09) -> Array:
    """Snake with the ripple's frequency and height learned apart, as in BigVGAN.

    x + sin(alpha x)^2 / (beta + eps)
    """

def dyt(x: ArrayLike, alpha: ArrayLike, weight: ArrayLike, bias: ArrayLike, dim: int = -1) -> Array:
    """Dynamic tanh, which takes the place of a transformer's normalization layer.

    weight tanh(alpha x) + bias
    """

def sigmoid_glu(gate: ArrayLike, up: ArrayLike) -> Array:
    """The gated linear unit of two tensors, as in gated attention.

    sigmoid(gate) up
    """

@overload
def log_prob(x: ArrayLike, target: ArrayLike, dim: int = -1, scale: float = 1.0, softcap: float | None = inf, temperature: float = 1.0, ignore_index: float = -100.0, *, entropy: Literal[False] = False, logsumexp: Literal[False] = False, mean: Literal[False] = False) -> Array:
    """Gives the log-probability of each row's target, and its entropy, in one pass.

    log(softmax(softcap tanh(scale x / softcap) / temperature))[target]
    """
@overload
def log_prob(x: ArrayLike, target: ArrayLike, dim: int = -1, scale: float = 1.0, softcap: float | None = inf, temperature: float = 1.0, ignore_index: float = -100.0, *, entropy: Literal[True], logsumexp: Literal[False] = False, mean: Literal[False] = False) -> tuple[Array, Array]:
    """Gives the log-probability of each row's target, and its entropy, in one pass.

    log(softmax(softcap tanh(scale x / softcap) / temperature))[target]
    """
@overload
def log_prob(x: ArrayLike, target: ArrayLike, dim: int = -1, scale: float = 1.0, softcap: float | None = inf, temperature: float = 1.0, ignore_index: float = -100.0, *, entropy: Literal[False] = False, logsumexp: Literal[True], mean: Literal[False] = False) -> tuple[Array, Array]:
    """Gives the log-probability of each row's target, and its entropy, in one pass.

    log(softmax(softcap tanh(scale x / softcap) / temperature))[target]
    """
@overload
def log_prob(x: ArrayLike, target: ArrayLike, dim: int = -1, scale: float = 1.0, softcap: float | None = inf, temperature: float = 1.0, ignore_index: float = -100.0, *, entropy: Literal[False] = False, logsumexp: Literal[False] = False, mean: Literal[True]) -> tuple[Array, Array]:
    """Gives the log-probability of each row's target, and its entropy, in one pass.

    log(softmax(softcap tanh(scale x / softcap) / temperature))[target]
    """
@overload
def log_prob(x: ArrayLike, target: ArrayLike, dim: int = -1, scale: float = 1.0, softcap: float | None = inf, temperature: float = 1.0, ignore_index: float = -100.0, *, entropy: bool = False, logsumexp: bool = False, mean: bool = False) -> Any:
    """Gives the log-probability of each row's target, and its entropy, in one pass.

    log(softmax(softcap tanh(scale x / softcap) / temperature))[target]
    """

def weighted_swiglu(gate: ArrayLike, up: ArrayLike, weight: ArrayLike, dim: int = 0) -> Array:
    """SwiGLU times a weight per row, such as a router's for each token.

    silu(gate) up weight
    """

def weighted_geglu(gate: ArrayLike, up: ArrayLike, weight: ArrayLike, dim: int = 0, approximate: Literal["none", "tanh"] = "none") -> Array:
    """GeGLU times a weight per row, such as a router's for each token.

    gelu(gate) up weight
    """

def weighted_reglu(gate: ArrayLike, up: ArrayLike, weight: ArrayLike, dim: int = 0) -> Array:
    """ReGLU times a weight per row, such as a router's for each token.

    relu(gate) up weight
    """

def weighted_sigmoid_glu(gate: ArrayLike, up: ArrayLike, weight: ArrayLike, dim: int = 0) -> Array:
    """The sigmoid-gated unit times a weight per row, such as a router's for each token.

    sigmoid(gate) up weight
    """

def weighted_clamped_swiglu(gate: ArrayLike, up: ArrayLike, weight: ArrayLike, dim: int = 0, alpha: float = 1.702, limit: float = 7.0, offset: float = 1.0) -> Array:
    """The clamped SwiGLU times a weight per row, such as a router's for each token.

    clamped_swiglu(gate, up) weight
    """
