"""Conversion to NumPy arrays, and the reasons for refusing one."""

import sys
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray


def _refuse_masked(value: object) -> None:
    if isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise TypeError(
            "is a masked array, whose mask would be ignored; pass its .filled(value) or its .data"
        )


def refuse_complex() -> NoReturn:
    """Refuse complex numbers, from any library."""
    raise TypeError("is complex, and these functions are real; pass its .real or .imag")


def refuse_dtype(array: NDArray[Any]) -> NoReturn:
    """Say why the dtype of an array cannot be used."""
    if array.dtype.kind == "c":
        refuse_complex()
    if array.dtype.names:
        raise TypeError(f"is a record array; pass one field, such as [{array.dtype.names[0]!r}]")
    raise TypeError(
        f"has dtype {array.dtype}, not float64, float32, float16 or bfloat16; "
        "convert it with numpy.asarray(..., dtype=float)"
    )


def to_float_array(value: object) -> NDArray[Any]:
    """Convert an input as a ufunc would, copying only what has to be copied."""
    _refuse_masked(value)
    array = np.asarray(value)
    kinds_to_widen = "biuf" if isinstance(value, list | tuple) else "biu"
    if array.dtype.kind in kinds_to_widen:
        return array.astype(np.float64, copy=False)
    if array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(array.dtype.newbyteorder("="))


def check_output_array(value: object) -> None:
    """Refuse an output that would have to be converted."""
    _refuse_masked(value)
    if not isinstance(value, np.ndarray):
        raise TypeError(f"must be an array to write to, not {type(value).__name__}")
    way_out = "and an output is never converted; leave it out, and assign the result to it"
    if not value.dtype.isnative:
        raise TypeError(f"is byte-swapped, {way_out}")
    if not value.flags.aligned:
        raise ValueError(f"is not aligned, {way_out}")
