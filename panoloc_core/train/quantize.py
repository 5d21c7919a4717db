"""int8 for the CPU."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

import onnx

from panoloc_core.arrays import Array
from panoloc_core.runtime.onnx import quantization

# Of the layers' matrix products, four each, these meet outliers. They would cause a third of int8's error,
# and with registers nine tenths of it.
_FLOAT_PRODUCTS, _FLOAT_PRODUCTS_WITH_REGISTERS = (2, 3, 11), (0, 7, 19)
# Weights take 7 bits: with 8, the sums saturate on x86 processors without VNNI.
_WEIGHTS = {"per_channel": True, "reduce_range": True}


def quantize_products(source: Path, target: Path, has_registers: bool) -> None:
    """For a transformer: each product scales its input as it comes."""
    tools, graph = quantization(), onnx.load(source).graph
    constants = {tensor.name for tensor in graph.initializer}
    dense = [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in constants]
    kept_in_float = _FLOAT_PRODUCTS_WITH_REGISTERS if has_registers else _FLOAT_PRODUCTS
    sensitive = [dense[index] for index in kept_in_float if index < len(dense)]
    sensitive += [f"{node.name}_MatMul" for node in graph.node if node.op_type == "Gemm"]  # the patches'
    tools.quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["MatMul"],
        nodes_to_exclude=sensitive,
        weight_type=tools.QuantType.QInt8,
        **_WEIGHTS,
    )


def quantize_convolutions(source: Path, target: Path, samples: Sequence[Array]) -> None:
    """For a CNN: activations stay bytes from layer to layer, with ranges taken from the samples."""
    tools, feeds = quantization(), ({"pixels": image} for image in samples)
    tools.quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        quant_format=tools.QuantFormat.QOperator,
        op_types_to_quantize=["Conv", "Relu", "MaxPool", "Add"],
        activation_type=tools.QuantType.QUInt8,
        weight_type=tools.QuantType.QInt8,
        **_WEIGHTS,
    )
