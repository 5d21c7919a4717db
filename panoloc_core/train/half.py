"""fp16 for the GPU. The types are in the graph, because TensorRT 11 has no flag for them."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Products always run in fp16. The followers do if their inputs already are. All else, which includes every
# norm, mean and power and a transformer's residual stream, stays in fp32, where it cannot overflow.
_PRODUCTS = {"Conv", "Gemm", "MatMul"}
_FOLLOWERS = {"Add", "Gelu", "MaxPool", "Relu", "Reshape", "Selu", "Softmax", "Split", "Transpose"}
_LARGEST = float(np.finfo(np.float16).max)


def to_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Inputs and outputs keep their types. A graph with control flow is returned as it is."""
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return model
    constants = {t.name: t for t in graph.initializer if t.data_type == TensorProto.FLOAT}
    typed = (*graph.input, *graph.value_info, *graph.output)
    singles = {v.name for v in typed if v.type.tensor_type.elem_type == TensorProto.FLOAT} | set(constants)
    nodes: list[onnx.NodeProto] = []
    born_half: set[str] = set()
    converted: set[str] = set()

    def as_type(name: str, half: bool) -> str:
        """A value keeps its name in fp32, and has a suffix in fp16."""
        wanted, other = (f"{name}.fp16", name) if half else (name, f"{name}.fp16")
        if half != (name in born_half) and name not in converted:
            converted.add(name)
            if name in constants:
                values = numpy_helper.to_array(constants[name]).clip(-_LARGEST, _LARGEST)
                graph.initializer.append(numpy_helper.from_array(np.asarray(values, np.float16), wanted))
            else:
                kind = TensorProto.FLOAT16 if half else TensorProto.FLOAT
                nodes.append(helper.make_node("Cast", [other], [wanted], f"cast.{wanted}", to=kind))
        return wanted

    for node in graph.node:
        computed = [name for name in node.input if name in singles and name not in constants]
        follows = node.op_type in _FOLLOWERS and born_half.issuperset(computed)
        half = bool(computed) and node.output[0] in singles and (node.op_type in _PRODUCTS or follows)
        node.input[:] = [as_type(name, half) if name in singles else name for name in node.input]
        if half:
            born_half.update(singles.intersection(node.output))
            node.output[:] = [f"{name}.fp16" if name in singles else name for name in node.output]
        nodes.append(node)
    for output in graph.output:
        as_type(output.name, half=False)

    used = {name for node in nodes for name in node.input}
    weights = [tensor for tensor in graph.initializer if tensor.name in used]
    inputs = [value for value in graph.input if value.name not in constants]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, graph.output, weights))
    return model
