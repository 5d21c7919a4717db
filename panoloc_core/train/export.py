"""Turning networks into the ONNX files that a map carries. Each is made once, and then cached."""

import copy
import hashlib
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch

from panoloc_core.arrays import Array
from panoloc_core.config import Precision
from panoloc_core.errors import PanolocError
from panoloc_core.features.trunks import CELL_PX
from panoloc_core.features.warp import shrink
from panoloc_core.files import cache_folder, replacing
from panoloc_core.geometry import grid
from panoloc_core.geometry.grid import BACKBONE_WIDTH
from panoloc_core.maps.schema import SEGMENTER
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.dinov2 import Dinov2
from panoloc_core.nets.foreign import read_foreign
from panoloc_core.nets.segmenters import find_segmenter
from panoloc_core.runtime.model import ModelFiles
from panoloc_core.runtime.onnx import RANGES
from panoloc_core.train.half import to_half
from panoloc_core.train.quantize import quantize_convolutions, quantize_products

log = logging.getLogger(__name__)

GRAPH_REVISION = 4  # raise it when an exported graph changes, so that cached files are made anew
OPSET = 20

Shape = tuple[int, ...]
_PATCH, _HEIGHT = 3 * grid.PATCH_PX**2, grid.ROWS * grid.PATCH_PX
_TOKENS = (2, 192, grid.ROWS * grid.MAX_VIEW_COLUMNS)
_COLUMNS = (2, 18, grid.MAX_VIEW_COLUMNS)
_WIDEST = grid.MAX_VIEW_COLUMNS * grid.PATCH_PX
# Each input's type, and its least, usual and largest shape for a frame.
_INPUTS: dict[str, dict[str, tuple[torch.dtype, list[Shape]]]] = {
    "dinov2": {
        "patches": (torch.uint8, [(count, _PATCH) for count in _TOKENS]),
        "slots": (torch.int64, [(count,) for count in _TOKENS]),
    },
    "cnn": {"pixels": (torch.uint8, [(CELL_PX, CELL_PX, 3), (_HEIGHT, 252, 3), (_HEIGHT, _WIDEST, 3)])},
    "head": {
        "tokens": (torch.float32, [(grid.ROWS, columns, BACKBONE_WIDTH) for columns in _COLUMNS]),
        "pixels": (torch.uint8, [(_HEIGHT, columns * grid.PATCH_PX, 3) for columns in _COLUMNS]),
    },
    "unet": {"pixels": (torch.uint8, [(32, 32, 3), (80, 128, 3), (352, 688, 3)])},
    "encoder": {"labels": (torch.float32, [grid.ENCODED_SIZE[::-1]] * 3)},
    "vae": {"observation": (torch.float32, [])},
    "aliked": {"pixels": (torch.uint8, [(256, width, 3) for width in (64, 384, 512)])},
}


def exported(network: Network, precision: Precision, samples: Sequence[Array] = ()) -> Path:
    """`samples` are images, from which a CNN in int8 takes the ranges of its activations."""
    stem = f"{network.kind}-{GRAPH_REVISION}-{network.digest}"
    full = _cached(f"{stem}-fp32", lambda path: onnx.save(_graph(network), path))
    if precision == "fp16":
        return _cached(f"{stem}-fp16", lambda path: onnx.save(to_half(onnx.load(full)), path))
    if precision == "int8" and isinstance(network.source, Dinov2):
        has_registers = network.source.has_registers
        return _cached(f"{stem}-int8", lambda path: quantize_products(full, path, has_registers))
    if precision == "int8" and network.kind == "cnn":
        ranges = hashlib.sha256(b"".join(image.tobytes() for image in samples)).hexdigest()[:8]
        return _cached(f"{stem}-int8-{ranges}", lambda path: quantize_convolutions(full, path, samples))
    return full


def unet_files(path: Path) -> ModelFiles:
    """A trained UNet, for whole panoramas. Its engine is checked on smooth noise."""
    if not (found := find_segmenter(path)).sphere:
        raise PanolocError(f"{path}: it is no UNet for panoramas; build a map with it, and export that")
    noise = np.random.default_rng(0).integers(256, size=(8, 16, 3), dtype=np.uint8)
    probe = {"pixels": shrink(noise, (2 * found.height, found.height))}
    return ModelFiles(SEGMENTER, exported(found.sphere, "fp32"), exported(found.sphere, "fp16"), [probe])


def export_uncached(network: Network, full: Path, half: Path) -> None:
    """For a network that belongs to one map."""
    with _quietly():
        onnx.save(graph := _graph(network), full)
        onnx.save(to_half(graph), half)


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the exporter's and the quantizer's advice on graphs that are fine."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _cached(name: str, write: Callable[[Path], object]) -> Path:
    if not (path := cache_folder() / f"{name}.onnx").exists():
        log.info("Exporting %s; this is done once", path.name)
        with replacing(path) as scratch, _quietly():
            write(scratch)
    return path


def _graph(network: Network) -> onnx.ModelProto:
    if isinstance(network.source, Path):
        return read_foreign(network.source)[0]
    inputs = _INPUTS[network.kind]
    if network.shape:
        inputs = {name: (kind, [network.shape] * 3) for name, (kind, _) in inputs.items()}
    varying = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(least) if size != most[axis]}
        for _, (least, _, most) in inputs.values()
    ]
    program = torch.onnx.export(
        copy.deepcopy(network.source).eval().cpu(),  # the original may be at work on a GPU
        tuple(torch.zeros(shapes[1], dtype=kind) for kind, shapes in inputs.values()),
        input_names=list(inputs),
        output_names=["features"],
        dynamic_shapes=varying,
        opset_version=OPSET,
        verbose=False,
    )
    assert program
    model = program.model_proto
    del model.graph.value_info[:]  # the quantizer infers shapes again, and trips over the exporter's
    # TensorRT wants bytes cast before any other layer, even Shape, sees them.
    casts = [node for node in model.graph.node if node.op_type == "Cast" and node.input[0] == "pixels"]
    model.graph.node.sort(key=lambda node: node not in casts)
    for node in model.graph.node:
        if casts and node.op_type == "Shape" and node.input[0] == "pixels":
            node.input[0] = casts[0].output[0]
        del node.metadata_props[:]  # stack traces, with this machine's paths
    ranges = {name: shapes for name, (_, shapes) in inputs.items() if shapes[0] != shapes[-1]}
    onnx.helper.set_model_props(model, {RANGES: json.dumps(ranges)})
    return model
