"""Moves a small network's activations to nonlin, and runs it both ways in ONNX Runtime."""

import timeit

import numpy as np
import onnx.parser
import onnxruntime

import nonlin.onnx

NETWORK = """
<ir_version: 9, opset_import: ["": 20]>
network (float[batch, 64] x) => (float[batch, 64] y) {
    first = MatMul(x, w_first)
    hidden = Elu(first)
    gate = MatMul(hidden, w_gate)
    up = MatMul(hidden, w_up)
    sigmoid = Sigmoid(gate)
    silu = Mul(gate, sigmoid)
    logits = Mul(silu, up)
    y = Softmax(logits)
}
"""


def main() -> None:
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK)
    for name in ("w_first", "w_gate", "w_up"):
        weight = rng.standard_normal((64, 64), np.float32) / 8
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))

    rewritten = nonlin.onnx.rewrite(model, verbose=True)

    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(nonlin.onnx.library_path())
    feeds = {"x": rng.standard_normal((4096, 64), np.float32)}

    def run(title: str, variant: onnx.ModelProto) -> np.ndarray:
        session = onnxruntime.InferenceSession(variant.SerializeToString(), options)
        seconds = min(timeit.repeat(lambda: session.run(None, feeds), number=1, repeat=20))
        print(f"{title}: {seconds * 1e3:.2f} ms")
        return np.asarray(session.run(None, feeds)[0])

    difference = np.abs(run("Stock", model) - run("Rewritten", rewritten)).max()
    print(f"The results differ by at most {difference:.1e}")


if __name__ == "__main__":
    main()
