"""A whole-image descriptor that someone else exported to ONNX."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from panoloc_core.errors import PanolocError, about, explain

_INPUT = "image"
_FREE_SIZE = (322, 224)  # a multiple of 14 both ways, for models built on DINOv2


def read_foreign(path: Path) -> tuple[onnx.ModelProto, tuple[int, int]]:
    """The model with one fixed input named `image` and one output, and that input's width and height."""
    with about(path):
        try:
            model = onnx.load(path, format="protobuf")
        except (DecodeError, onnx.checker.ValidationError) as error:
            raise PanolocError(f"not an ONNX model: {explain(error)}") from error
        graph = model.graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in weights]
        kind = inputs[0].type.tensor_type if len(inputs) == 1 else onnx.TypeProto.Tensor()
        sizes = [dimension.dim_value for dimension in kind.shape.dim]
        fits = len(sizes) == 4 and sizes[0] <= 1 and sizes[1] in (0, 3) and len(graph.output) == 1
        if not fits or kind.elem_type != onnx.TensorProto.FLOAT:
            raise PanolocError(
                "a descriptor takes one float32 (1, 3, height, width) image and has one output"
            )
    size = sizes[3] or _FREE_SIZE[0], sizes[2] or _FREE_SIZE[1]
    for dimension, length in zip(kind.shape.dim, (1, 3, *size[::-1]), strict=True):
        dimension.dim_value = length
    if inputs[0].name != _INPUT:
        nodes = [onnx.helper.make_node("Identity", [_INPUT], [inputs[0].name]), *graph.node]
        inputs[0].name = _INPUT
        graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, inputs, graph.output, graph.initializer))
    return model, size
