# Made by `python tools/generate`: do not edit.
# ruff: noqa: E501
# fmt: off
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias, type_check_only

from typing_extensions import TypeVar

from nonlin._op import Op

@type_check_only
class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ...

_Values: TypeAlias = float | Sequence[Any]
_Input: TypeAlias = _Array | _Values
_A = TypeVar("_A", bound=_Array, default=Any)

@type_check_only
class _Threshold(Op):
    def __call__(self, x: _A | _Values, threshold: float, value: float, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, threshold: float, value: float, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward_from_output(self, grad: _Input, y: _A | _Values, threshold: float, value: float, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, threshold: float, value: float, *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

threshold: _Threshold
"""Replaces elements at or below a threshold.

value if x <= threshold, else x
"""

@type_check_only
class _Hardshrink(Op):
    def __call__(self, x: _A | _Values, lambd: float = 0.5, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward_from_output(self, grad: _Input, y: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

hardshrink: _Hardshrink
"""Zeroes small elements and keeps the others.

0 if |x| <= lambd, else x
"""

@type_check_only
class _Softshrink(Op):
    def __call__(self, x: _A | _Values, lambd: float = 0.5, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward_from_output(self, grad: _Input, y: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, lambd: float = 0.5, *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

softshrink: _Softshrink
"""Moves elements towards zero, and zeroes those that would cross it.

0 if |x| <= lambd, else x - sign(x) lambd
"""

@type_check_only
class _Elu(Op):
    def __call__(self, x: _A | _Values, alpha: float = 1.0, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, alpha: float = 1.0, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward_from_output(self, grad: _Input, y: _A | _Values, alpha: float = 1.0, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, alpha: float = 1.0, *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

elu: _Elu
"""The exponential linear unit.

x if x > 0, else alpha (exp(x) - 1)
"""

@type_check_only
class _Gelu(Op):
    def __call__(self, x: _A | _Values, approximate: Literal["none", "tanh"] = "none", *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, approximate: Literal["none", "tanh"] = "none", *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, approximate: Literal["none", "tanh"] = "none", *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

gelu: _Gelu
"""The Gaussian error linear unit.

x Phi(x); with tanh, x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))) / 2
"""

@type_check_only
class _Silu(Op):
    def __call__(self, x: _A | _Values, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, *, order: int = 1, needs: Sequence[bool] | None = None, out: _Array | None = None, stream: object = None) -> _A: ...
    def double_backward(self, grad_grad: _Input | None, grad: _A | _Values, x: _A | _Values, *, order: int = 1, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, stream: object = None) -> tuple[_A | Any, _A | Any]: ...

silu: _Silu
"""The sigmoid linear unit, also called swish.

x sigmoid(x)
"""

@type_check_only
class _Prelu(Op):
    def __call__(self, x: _A | _Values, weight: _Input, dim: int = 1, *, out: _Array | None = None, stream: object = None) -> _A: ...
    def backward(self, grad: _Input, x: _A | _Values, weight: _Input, dim: int = 1, *, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None] | None = None, accumulate: bool = False, scale: float = 1.0, stream: object = None) -> tuple[_A | Any, Any]: ...
    def double_backward(self, gg_x: _Input | None, gg_weight: _Input | None, grad: _A | _Values, x: _A | _Values, weight: _Input, dim: int = 1, *, needs: Sequence[bool] | None = None, out: tuple[_Array | None, _Array | None, _Array | None] | None = None, accumulate: bool = False, scale: float = 1.0, stream: object = None) -> tuple[_A | Any, _A | Any, Any]: ...

prelu: _Prelu
"""A leaky ReLU whose slope is learned, shared or per channel.

x if x > 0, else weight x
"""
