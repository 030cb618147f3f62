"""Small real models for tests that need no training."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def constant_model(path, shape, scheme, looks=1):
    """An ONNX model that answers `shape`, (N, 2) in 0-1 of the box, whatever it is shown."""
    shape = np.asarray(shape, np.float32)[None]
    graph = helper.make_graph(
        [
            helper.make_node("Shape", ["crops"], ["batch"], end=1),
            helper.make_node("Concat", ["batch", "ones"], ["repeats"], axis=0),
            helper.make_node("Tile", ["shape", "repeats"], ["points"]),
        ],
        "constant",
        [helper.make_tensor_value_info("crops", TensorProto.UINT8, ["faces", 16, 16, 3])],
        [helper.make_tensor_value_info("points", TensorProto.FLOAT, ["faces", shape.shape[1], 2])],
        [numpy_helper.from_array(shape, "shape"), numpy_helper.from_array(np.ones(2, np.int64), "ones")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    crop = {"size": 16, "scale": 1.0, "square": False, "looks": looks}
    metadata = {"format": 1, "scheme": scheme.model_dump(mode="json"), "crop": crop}
    helper.set_model_props(model, {"facefit": json.dumps(metadata)})
    onnx.save(model, path)
    return path
