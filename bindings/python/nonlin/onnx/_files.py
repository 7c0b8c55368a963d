"""Rewrites a model on disk. Its external data passes through memory one tensor at a time."""

import math
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import DecodeError
from onnx import ModelProto, TensorProto, external_data_helper, helper

from nonlin.onnx._report import RewriteReport
from nonlin.onnx._rewrite import Nodes, rewrite_in_place
from nonlin.onnx._scope import SMALL_TENSOR, tensors

_PAGE = 4096  # Aligned data can be mapped into memory.


def _external(model: ModelProto) -> list[TensorProto]:
    return [each for each in tensors(model) if external_data_helper.uses_external_data(each)]


def _read(tensor: TensorProto, source: Path) -> bytes:
    loaded = TensorProto()  # A message frees its memory only when it goes as a whole.
    loaded.CopyFrom(tensor)
    try:
        external_data_helper.load_external_data_for_tensor(loaded, str(source.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise ValueError(f"the external data of {tensor.name!r} is unreadable: {error}") from error
    data = loaded.raw_data
    if tensor.data_type in (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16):
        size = math.prod(tensor.dims) * helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
        if len(data) < size:
            raise ValueError(f"the external data of {tensor.name!r} is cut short")
        return data[:size]
    return data


def _copy_data(model: ModelProto, source: Path, file: BinaryIO, location: str) -> None:
    for tensor in _external(model):
        data = _read(tensor, source)
        file.write(bytes(-file.tell() % _PAGE))
        del tensor.external_data[:]
        for key, value in (("location", location), ("offset", file.tell()), ("length", len(data))):
            tensor.external_data.add(key=key, value=str(value))
        file.write(data)


def _refuse_to_overwrite(model: ModelProto, source: Path, outputs: list[Path]) -> None:
    inputs = {source} | {
        source.parent / entry.value
        for tensor in _external(model)
        for entry in tensor.external_data
        if entry.key == "location"
    }
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"the output {output} is a directory")
        if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
            raise ValueError(f"writing {output} would overwrite the input; choose another name")


def _rewrite(source: Path, target: Path, nodes: Nodes) -> RewriteReport:
    try:
        model = onnx.load_model(source, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"it is not an ONNX model, or is cut short ({error})") from error
    data_path = target.with_name(f"{target.name}.data")
    _refuse_to_overwrite(model, source, [target, data_path] if _external(model) else [target])
    for tensor in _external(model):
        if math.prod(tensor.dims) <= SMALL_TENSOR:
            tensor.raw_data = _read(tensor, source)
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
    report = rewrite_in_place(model, nodes)

    # Nothing takes its final name until all is written.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        if _external(model):
            with Path(folder, data_path.name).open("wb") as file:
                _copy_data(model, source, file, data_path.name)
        Path(folder, target.name).write_bytes(model.SerializeToString())
        if _external(model):
            Path(folder, data_path.name).replace(data_path)
        Path(folder, target.name).replace(target)
    return report


def rewrite_file(
    source: str | os.PathLike[str], target: str | os.PathLike[str], nodes: Nodes = "faster"
) -> RewriteReport:
    """Write the rewritten model to `target`, and return what was moved and what was left.

    External data is copied to a file named as `target`, with ".data" added. A `target` that would
    overwrite the source or its data is refused. `nodes` is as for `rewrite`.
    """
    if not Path(target).parent.is_dir():
        raise FileNotFoundError(f"{target}: its directory does not exist")
    try:
        return _rewrite(Path(source), Path(target), nodes)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
