"""oneDNN through its C++ API: one primitive per case, made beforehand and bound to its memory."""

import ctypes
import functools
import weakref
from typing import NamedTuple

from nonlin_bench.kernels.memory import Array
from nonlin_bench.kernels.peers import UnsupportedError, look_up, onednn_install, require_contiguous
from nonlin_bench.kernels.work import Work
from nonlin_bench.timing import Runner

_UNIMPLEMENTED = 3  # A dnnl_status_t.


class Entry(NamedTuple):
    algorithm: str
    # Each is a number, or the name of the op's parameter that gives it.
    alpha: float | str = 0
    beta: float | str = 0
    primitive: str = "eltwise"


TABLE = {
    "relu": Entry("relu"),
    "leaky_relu": Entry("relu", "negative_slope"),
    "relu6": Entry("clip_v2", 0, 6),
    "hardtanh": Entry("clip_v2", "min_val", "max_val"),
    "elu": Entry("elu", "alpha"),
    "celu": Entry("elu", "alpha"),  # The same function at the default alpha, 1.
    "gelu": Entry("gelu"),
    "silu": Entry("swish", 1),
    "quick_gelu": Entry("swish", 1.702),
    "mish": Entry("mish"),
    "softplus": Entry("soft_relu", "beta"),
    "logsigmoid": Entry("soft_relu", -1),
    "sigmoid": Entry("logistic"),
    "tanh": Entry("tanh"),
    "hardsigmoid": Entry("hardsigmoid", 1 / 6, 0.5),
    "hardswish": Entry("hardswish", 1 / 6, 0.5),
    "prelu": Entry("", primitive="prelu"),
    "swiglu": Entry("swish", 1),
    "geglu": Entry("gelu"),
    "reglu": Entry("relu"),
    "softmax": Entry("accurate", primitive="softmax"),
    "log_softmax": Entry("log", primitive="softmax"),
}
_FROM_OUTPUT = ("relu", "clip_v2", "elu", "logistic", "tanh")


class _Request(ctypes.Structure):
    _fields_ = (
        ("primitive", ctypes.c_char_p),
        ("algorithm", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("tensors", ctypes.POINTER(ctypes.c_void_p)),
        ("rank", ctypes.c_int32),
        ("backward", ctypes.c_int32),
        ("threads", ctypes.c_int32),
        ("alpha", ctypes.c_float),
        ("beta", ctypes.c_float),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.PyDLL(str(onednn_install.build()))  # Keeping the GIL makes a call cheaper.
    library.plan_implementation.restype = ctypes.c_char_p
    return library


def algorithm(entry: Entry, work: Work) -> str:
    """oneDNN's name for the work's algorithm."""
    name, pass_name = entry.algorithm, work.case.pass_name
    if name == "gelu":
        name += "_tanh" if work.params["approximate"] == "tanh" else "_erf"
    if pass_name.startswith(("double", "backward_and")) or (
        work.case.op.family == "gated" and pass_name != "forward"
    ):
        raise UnsupportedError("it lacks the pass")
    if entry.primitive == "softmax":
        return f"softmax_{name}"
    if pass_name != "backward_from_output":
        return f"eltwise_{name}"
    if name not in _FROM_OUTPUT:
        raise UnsupportedError("it lacks the pass")
    return f"eltwise_{name}_use_dst_for_bwd"


def _plan(entry: Entry, work: Work, tensors: list[Array]) -> Runner:
    shape = work.outputs[0].shape
    pointers = [array.ctypes.data for array in tensors]
    request = _Request(
        entry.primitive.encode(),
        algorithm(entry, work).encode(),
        work.case.dtype.encode(),
        (ctypes.c_int64 * len(shape))(*shape),
        (ctypes.c_void_p * len(pointers))(*pointers),
        len(shape),
        work.case.pass_name != "forward",
        work.case.threads,
        *(work.params[v] if isinstance(v, str) else v for v in (entry.alpha, entry.beta)),
    )
    library, plan = _library(), ctypes.c_void_p()
    status = library.plan_create(ctypes.byref(request), ctypes.byref(plan))
    if status == _UNIMPLEMENTED:
        raise UnsupportedError("it has no kernel for the dtype on this processor")
    if status:
        raise RuntimeError(f"oneDNN's status is {status}")
    call = functools.partial(library.plan_run, plan)
    weakref.finalize(call, library.plan_destroy, plan)
    is_reference = library.plan_implementation(plan).startswith(b"ref")
    note = "has only a reference kernel for this" if is_reference else ""
    return Runner(call, functools.partial(work.written_by, call), note=note)


def prepare(work: Work) -> list[Runner]:
    entry = look_up(TABLE, work)
    require_contiguous(work)
    if work.case.dtype == "float64":
        raise UnsupportedError("it has no kernel for the dtype")
    if work.case.op.family != "gated":
        return [_plan(entry, work, [*work.inputs.values(), *work.outputs])]
    # With the product as a post-op, eltwise would fall back to its slow reference kernel.
    (gate, up), y = work.primals, work.outputs[0]
    activation = _plan(entry, work, [gate, y])
    product = _plan(Entry("", primitive="product"), work, [y, up, y])

    def call() -> None:
        activation.call()
        product.call()

    return [Runner(call, functools.partial(work.written_by, call), note=activation.note)]
