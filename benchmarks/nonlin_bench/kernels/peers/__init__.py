"""Other libraries. A peer is a module with `prepare(work) -> list[Runner]`, and a line here."""

import importlib
import importlib.metadata
import importlib.util
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from nonlin_bench.kernels.peers import onednn_install
from nonlin_bench.kernels.work import Work
from nonlin_bench.timing import Runner

_Entry = TypeVar("_Entry")


class Peer(NamedTuple):
    module: str
    packages: tuple[str, ...]
    quick: bool = True  # Whether it starts fast enough for the default run.
    on_cuda: bool = False


PEERS = {
    "torch": Peer("torch_eager", ("torch",), on_cuda=True),
    "torch.compile": Peer("torch_compile", ("torch",), quick=False, on_cuda=True),
    "onednn": Peer("onednn", ()),
    "onnxruntime": Peer("onnx_runtime", ("onnxruntime", "onnx")),
    "jax": Peer("jax_jit", ("jax",)),
}


class UnsupportedError(Exception):
    """The peer cannot do this work."""


def missing(name: str) -> str:
    """What the peer needs and lacks, if anything."""
    if name == "onednn":
        return "" if onednn_install.find() else onednn_install.HOW
    absent = [package for package in PEERS[name].packages if not importlib.util.find_spec(package)]
    return f"`pip install {' '.join(absent)}`" if absent else ""


def version(name: str) -> str:
    if name == "onednn":
        return found[1] if (found := onednn_install.find()) else "unknown"
    try:
        return importlib.metadata.version(PEERS[name].packages[0])
    except importlib.metadata.PackageNotFoundError:  # A build under another name: onnxruntime-gpu.
        return "unknown"


def prepare(name: str, work: Work) -> list[Runner]:
    if work.case.device != "cpu" and not PEERS[name].on_cuda:
        raise UnsupportedError("it is set up for the CPU alone")
    return list(importlib.import_module(f"{__name__}.{PEERS[name].module}").prepare(work))


def look_up(table: Mapping[str, _Entry], work: Work) -> _Entry:
    if work.name not in table:
        raise UnsupportedError("it lacks the op")
    return table[work.name]


def require_contiguous(work: Work) -> None:
    if work.case.layout != "contiguous":
        raise UnsupportedError("it has no strided tensors")


WEIGHTED_GATES = ("swiglu", "geglu", "reglu", "sigmoid_glu", "clamped_swiglu")


def times_weight(gated: Callable[..., Any]) -> Callable[..., Any]:
    """A gated op's function as that of its weighted form, for a matrix with a weight per row."""
    return lambda gate, up, weight, dim, **params: gated(gate, up, **params) * weight[:, None]
