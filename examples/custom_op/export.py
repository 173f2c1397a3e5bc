"""Writes model.onnx: a two-bin spectrum, whose magnitudes come from an op that latite does not know."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def main() -> None:
    # The columns are the real and imaginary parts of bins 0 and 1 of a four-point Fourier transform.
    basis = np.array([[1, 0, 1, 0], [1, 0, 0, -1], [1, 0, -1, 0], [1, 0, 0, 1]], np.float32)
    nodes = [
        helper.make_node("MatMul", ["samples", "basis"], ["pairs"], "transform"),
        helper.make_node("Magnitude", ["pairs"], ["magnitudes"], "magnitude", domain="com.example", gain=0.5),
        helper.make_node("Log", ["magnitudes"], ["spectrum"], "log"),
    ]
    graph = helper.make_graph(
        nodes,
        "spectrum",
        [helper.make_tensor_value_info("samples", TensorProto.FLOAT, ["frames", 4])],
        [helper.make_tensor_value_info("spectrum", TensorProto.FLOAT, ["frames", 2])],
        [numpy_helper.from_array(basis, "basis")],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.example", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), Path(__file__).with_name("model.onnx"))


if __name__ == "__main__":
    main()
