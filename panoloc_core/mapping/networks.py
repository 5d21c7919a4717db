"""The networks that build a map, and that it then carries."""

import logging
import shutil
from pathlib import Path
from typing import Final

import numpy as np
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, BuildConfig, LocalFeatures
from panoloc_core.features.extractor import Extractor
from panoloc_core.features.scene import DepthHead
from panoloc_core.features.warp import Strip
from panoloc_core.mapping.extract import SPHERE, describer
from panoloc_core.maps import schema
from panoloc_core.nets.catalog import Network, find_aliked, find_descriptor
from panoloc_core.nets.segmenters import find_encoders, find_segmenter
from panoloc_core.nets.trained import check_backbone, read_trained
from panoloc_core.nets.weights import NoWeightsError
from panoloc_core.train.export import exported
from panoloc_core.train.running import Running

log = logging.getLogger(__name__)

_IMAGE_VIEWS: Final = 8  # for a model that has no feature map to slide over
_PROBE_COLUMNS = (18, 11)


class Networks:
    def __init__(self, config: BuildConfig, samples: list[Strip]) -> None:
        self.descriptor = descriptor = find_descriptor(config.model, config.pooling)
        backbone = descriptor.backbone or DEFAULT_MODEL
        segmenter = None if config.segmenter == "none" else find_segmenter(config.segmenter, backbone)
        encoders = find_encoders(config.encoders, config.segmenter)
        depth = read_trained(config.depth_head, "depth-head") if config.depth_head else None
        for head in (segmenter and segmenter.file, depth):
            if head and head.card.kind != "unet":
                check_backbone(head.path, head.card.backbone, backbone)
        own, self._samples = Running(descriptor.network, config, samples), samples
        self._running = {schema.BACKBONE: own}
        if not descriptor.backbone:
            for_tokens = Running(find_descriptor(backbone).network, config, samples)
            self._running = {schema.BACKBONE: for_tokens, schema.DESCRIPTOR: own}
        self.retrieving = schema.Retrieving(
            network=None if descriptor.backbone else descriptor.network.kind,
            pooling=descriptor.pooling,
            views=config.views or (_IMAGE_VIEWS if own.image_size else 0),
            image_size=own.image_size,
            backbone=backbone,
            grids=("wide", "narrow") if descriptor.backbone and not config.views else ("wide",),
        )
        if aliked := _aliked(config.keypoints):
            self._running[schema.KEYPOINTS] = Running(aliked, config, samples)
        self.keypoints: LocalFeatures = "aliked" if aliked else "sift"
        if segmenter:
            self._running[schema.SEGMENTER] = Running(segmenter.network, config, [])
        self.extracting = dict(self._running)
        if segmenter and segmenter.sphere:
            self.extracting[SPHERE] = Running(segmenter.sphere, config, [])
        self.key = (
            self.retrieving.views,
            self.retrieving.grids,
            *(one.key for one in self.extracting.values()),
        )
        self._running |= {name: Running(one.network, config, []) for name, one in encoders.items()}
        files = {schema.SEGMENTER: segmenter.file if segmenter else None, "depth head": depth}
        files |= {name: one.file for name, one in encoders.items()}
        self.scenery = schema.Scenery(
            segmenter=("unet" if segmenter.height else "head") if segmenter else None,
            unet_height=segmenter.height if segmenter else 0,
            source=config.segmenter
            if config.segmenter in ("default", "none")
            else str(Path(config.segmenter).resolve()),
        )
        self.licences = {
            name: file.card.licence for name, file in files.items() if file and file.card.licence
        }
        self.depth = DepthHead(**depth.arrays) if depth else None
        self.models = {name: one.model for name, one in self._running.items()}
        self.settings = self.retrieving, self.keypoints, self.scenery
        self.extractor = Extractor(self.models, *self.settings)
        self.describe = describer({name: one.model for name, one in self.extracting.items()}, *self.settings)
        self._halves = {name: exported(one.network, "fp16") for name, one in self._running.items()}

    def write(self, folder: Path, place_probe: dict[str, Array]) -> None:
        probes = {f"{schema.PLACES}.0.{argument}": array for argument, array in place_probe.items()}
        for name, running in self._running.items():
            shutil.copyfile(running.onnx, folder / f"{name}.onnx")
            shutil.copyfile(self._halves[name], folder / f"{name}.fp16.onnx")
            for number, (band, width) in enumerate(zip(self._samples * 2, _PROBE_COLUMNS, strict=False)):
                strip = band.columns(int(band.seen.any(axis=0).argmax()), width)
                for argument, array in self.extractor.inputs(name, strip).items():
                    probes[f"{name}.{number}.{argument}"] = np.ascontiguousarray(array)
        (folder / schema.PROBES).write_bytes(save(probes))


def _aliked(wanted: LocalFeatures | None) -> Network | None:
    try:
        return None if wanted == "sift" else find_aliked()
    except NoWeightsError as error:
        if wanted:
            raise
        log.warning("Using SIFT, with which fewer poses are solved, in place of ALIKED: %s", error)
        return None
