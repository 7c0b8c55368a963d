"""nonlin's ops in ONNX Runtime.

model = nonlin.onnx.rewrite(onnx.load("model.onnx"))
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(nonlin.onnx.library_path())
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
"""

# ruff: noqa: E402

from nonlin import _extras

_extras.require("onnx")

from nonlin.onnx._domain import DOMAIN, OPSET, library_path, make_gradient_node, make_node
from nonlin.onnx._files import rewrite_file
from nonlin.onnx._report import RewriteEntry, RewriteReport
from nonlin.onnx._rewrite import explain, rewrite

__all__ = [
    "DOMAIN",
    "OPSET",
    "RewriteEntry",
    "RewriteReport",
    "explain",
    "library_path",
    "make_gradient_node",
    "make_node",
    "rewrite",
    "rewrite_file",
]
