"""Each op as a module attribute. `_ops.pyi` gives their types."""

from nonlin._op import ops

globals().update(ops)
__all__ = list(ops)
