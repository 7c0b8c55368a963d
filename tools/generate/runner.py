"""Runs a pass on float64 matrices, through the C ABI."""

import ctypes
from collections.abc import Sequence
from typing import Any

from schema import PASSES, Op

Matrix = Sequence[Sequence[float]]

_DL_CPU, _DL_FLOAT = 1, 2


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.POINTER(ctypes.c_double)),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class _Call(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("op", ctypes.c_void_p),
        ("pass_index", ctypes.c_int32),
        ("order", ctypes.c_int32),
        ("inputs", ctypes.POINTER(ctypes.POINTER(_Tensor))),
        ("num_inputs", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(ctypes.POINTER(_Tensor))),
        ("num_outputs", ctypes.c_size_t),
        ("params", ctypes.POINTER(ctypes.c_double)),
        ("num_params", ctypes.c_size_t),
        ("scale", ctypes.c_double),
        ("accumulate", ctypes.c_int32),
        ("num_threads", ctypes.c_int32),
        ("parallel_for", ctypes.c_void_p),
        ("pool", ctypes.c_void_p),
        ("stream", ctypes.c_void_p),
        ("workspace", ctypes.c_void_p),
        ("workspace_size", ctypes.c_size_t),
    )


def _array(kind: Any, items: Sequence[Any]) -> Any:
    return (kind * len(items))(*items)


def _tensor(matrix: Matrix, is_weight: bool = False) -> Any:
    shape = [len(matrix)] if is_weight else [len(matrix), len(matrix[0])]
    data = _array(ctypes.c_double, [each for row in matrix for each in row])
    lengths = _array(ctypes.c_int64, shape)
    return ctypes.pointer(_Tensor(data, (_DL_CPU, 0), len(shape), _DL_FLOAT, 64, 1, lengths))


def run(
    op: Op, name: str, inputs: Sequence[Matrix], params: Sequence[float], columns: int
) -> list[list[float]]:
    """The pass's first result, which has this many columns. A weight is given as one column."""
    signature, rows = op.passes[name], len(inputs[0])
    roles = (argument.role == "weight" for argument in signature.inputs)
    result = _tensor([[0] * columns] * rows)
    pointer = ctypes.POINTER(_Tensor)
    op.library.nonlin_find_op.restype = ctypes.c_void_p
    op.library.nonlin_last_error.restype = ctypes.c_char_p
    call = _Call(
        struct_size=ctypes.sizeof(_Call),
        op=op.library.nonlin_find_op(op.name.encode()),
        pass_index=PASSES.index(name),
        order=1,
        inputs=_array(pointer, list(map(_tensor, inputs, roles))),
        num_inputs=len(inputs),
        outputs=(pointer * len(signature.outputs))(result),
        num_outputs=len(signature.outputs),
        params=_array(ctypes.c_double, params),
        num_params=len(params),
        scale=1,
    )
    if op.library.nonlin_run(ctypes.byref(call)):
        raise RuntimeError(op.library.nonlin_last_error().decode())
    return [result.contents.data[i * columns : (i + 1) * columns] for i in range(rows)]
