"""Turning the torch backbone into the ONNX file that a map carries."""

import hashlib
import logging
import os
import tempfile
import warnings
from pathlib import Path

from panoloc_core.config import Precision
from panoloc_core.errors import PanolocError, build_extra, explain
from panoloc_core.files import replacing, sha256
from panoloc_core.geometry import grid
from panoloc_core.nets.weights import FILES

log = logging.getLogger(__name__)

GRAPH_REVISION = 2  # raise it when the exported graph changes, so that cached files are made anew
OPSET = 20
# Of the layers' matrix products, four each, these meet outliers and would cause a third of int8's error.
_FLOAT_PRODUCTS = (2, 3, 11)


def backbone_onnx(weights: Path, precision: Precision) -> Path:
    """The exported backbone, from the user's cache if these weights were exported before."""
    key = hashlib.sha256(f"{GRAPH_REVISION}{[sha256(weights / name) for name in FILES]}".encode()).hexdigest()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "panoloc")
    path = cache / f"backbone-{key[:16]}-{precision}.onnx"
    if not path.exists():
        log.info("Exporting the model to ONNX (%s); this is done once", precision)
        with build_extra(), replacing(path) as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the exporter's own deprecations
            _export(weights, precision, scratch)
    return path


def _export(weights: Path, precision: Precision, path: Path) -> None:
    import onnx
    import torch
    from safetensors import SafetensorError

    from panoloc_core.nets.dinov2 import Dinov2
    from panoloc_core.runtime.onnx import onnxruntime  # noqa: F401  (loads it with telemetry off)

    try:
        network = Dinov2(weights).eval()
    except (KeyError, ValueError, RuntimeError, SafetensorError) as error:
        raise PanolocError(f"{weights}: not the weights of a DINOv2 model: {explain(error)}") from error
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    count = torch.export.Dim("tokens", min=2, max=grid.ROWS * grid.MAX_VIEW_COLUMNS)
    example = torch.zeros(64, 3 * grid.PATCH_PX**2, dtype=torch.uint8), torch.arange(64)
    program = torch.onnx.export(
        network,
        example,
        input_names=["patches", "slots"],
        output_names=["tokens"],
        dynamic_shapes=({0: count}, {0: count}),
        opset_version=OPSET,
        verbose=False,
    )
    assert program
    model = program.model_proto
    del model.graph.value_info[:]  # the quantizer infers shapes again, and trips over the exporter's
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    if precision == "fp32":
        onnx.save(model, path)
        return

    from onnxruntime.quantization import QuantType, quantize_dynamic

    constants = {tensor.name for tensor in model.graph.initializer}
    dense = [
        node.name for node in model.graph.node if node.op_type == "MatMul" and node.input[1] in constants
    ]
    sensitive = [dense[index] for index in _FLOAT_PRODUCTS if index < len(dense)]
    sensitive += [
        f"{node.name}_MatMul" for node in model.graph.node if node.op_type == "Gemm"
    ]  # the patches'
    logging.disable(logging.WARNING)  # advice, on the root logger, to simplify a graph that already is
    try:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, source := Path(folder, "fp32.onnx"))
            # Weights take 7 bits: with 8, the sums saturate on x86 processors without VNNI.
            quantize_dynamic(
                source,
                path,
                op_types_to_quantize=["MatMul"],
                nodes_to_exclude=sensitive,
                per_channel=True,
                reduce_range=True,
                weight_type=QuantType.QInt8,
            )
    finally:
        logging.disable(logging.NOTSET)
