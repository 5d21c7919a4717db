"""`panoloc segment`: masks for images and panoramas, with any segmenter, and how good they are."""

import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy.special import softmax

from panoloc_core.arrays import Array
from panoloc_core.config import Backbone, BuildConfig, Scheme
from panoloc_core.errors import PanolocError
from panoloc_core.features.masks import HeadSegmenter, strongest
from panoloc_core.features.warp import shrink
from panoloc_core.files import claim_folder, replacing
from panoloc_core.geometry.cubemap import through_cubemap
from panoloc_core.inputs.images import open_image, upright_size
from panoloc_core.inputs.masks import category_named, pair_files, read_mask, require_images
from panoloc_core.labels import MASK_COLOURS, UNKNOWN, Category
from panoloc_core.nets.catalog import Network, find_descriptor
from panoloc_core.nets.hub import HubModel, find_hub_model
from panoloc_core.nets.segmenters import find_segmenter
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.pytorch import choose_device
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.crops import check_shapes, read_image, whole
from panoloc_core.train.running import Running

log = logging.getLogger(__name__)

LATITUDES_DEG = (0, 15, 30, 60, 90)
_MARKER = ".panoloc-masks"
_COUNT = len(Category)

Score = Callable[[Array], Array]  # RGB to a chance for each category, and perhaps an eighth for "other"


@dataclass(frozen=True)
class Accuracy:
    confusions: Array  # (bands of latitude, true, found)

    def ious(self, band: int | None = None) -> Array:
        """NaN for a category that the truth lacks there."""
        counts = self.confusions.sum(axis=0) if band is None else self.confusions[band]
        both, true = counts.diagonal(), counts.sum(axis=1)
        return np.where(true > 0, both / (true + counts.sum(axis=0)[:_COUNT] - both).clip(1), np.nan)

    def share_right(self, band: int | None = None) -> float:
        counts = self.confusions.sum(axis=0) if band is None else self.confusions[band]
        return float(counts.trace() / max(counts.sum(), 1))


def segment(
    images: Path, out: Path, panoramic: bool, truth: tuple[Path, Scheme] | None, config: BuildConfig
) -> Accuracy | None:
    """Write each image's mask, at its size, as a PNG whose pixels are categories and that shows in colour."""
    truths = {one.image: one.truth for one in pair_files(images, truth[0], "mask")} if truth else {}
    found = list(truths) or require_images(images)
    for folder in (images, *(truth[:1] if truth else ())):
        if out.resolve().is_relative_to(folder.resolve()) or folder.resolve().is_relative_to(out.resolve()):
            raise PanolocError(f"{out}: it overlaps {folder}, which is left alone; choose another --out")
    name, count = Counter(path.with_suffix("") for path in found).most_common(1)[0]
    if count > 1:
        raise PanolocError(f"{name}: {count} images have this name, and their masks would replace each other")
    score = _scorer(panoramic, config)
    claim_folder(out, _MARKER)
    segmenter = config.segmenter
    (credit := PngInfo()).add_text(
        "segmenter", find_hub_model(segmenter)[1] if _is_foreign(segmenter) else segmenter
    )

    def label(path: Path) -> Array:
        scores = score(rgb := read_image(path, panoramic))
        with open_image(path) as image:
            mask = strongest(scores, upright_size(image))
        picture = Image.fromarray(np.where(mask < _COUNT, mask, np.uint8(UNKNOWN)))
        picture.putpalette(MASK_COLOURS.tobytes())
        with replacing(out / path.relative_to(images).with_suffix(".png")) as scratch:
            picture.save(scratch, optimize=False, pnginfo=credit)
        if not truth:
            return np.zeros(0)
        check_shapes(truths[path], true := read_mask(truths[path], truth[1]), rgb)
        return _confusions(true, mask if mask.shape == true.shape else strongest(scores, true.shape[::-1]))

    with limit_threads(1):
        confusions = track_parallel(label, found, "Labelling", config.thread_count)
    return Accuracy(np.sum(confusions, axis=0)) if truth else None


def _confusions(true: Array, found: Array) -> Array:
    latitudes_deg = np.abs((np.arange(len(true)) + 0.5) * 180 / len(true) - 90)
    cells = (np.digitize(latitudes_deg, LATITUDES_DEG[1:])[:, None] * _COUNT + true) * (_COUNT + 1) + found
    shape = len(LATITUDES_DEG) - 1, _COUNT, _COUNT + 1
    return np.bincount(cells[true != UNKNOWN], minlength=np.prod(shape)).reshape(shape)


def _is_foreign(segmenter: str) -> bool:
    return segmenter != "default" and not segmenter.lower().endswith(".safetensors")


def _scorer(panoramic: bool, config: BuildConfig) -> Score:
    """A UNet that was trained on panoramas takes one whole. The others see it through a cubemap."""
    if _is_foreign(config.segmenter):
        score = _from_hub(HubModel(config.segmenter, "SemanticSegmentation", choose_device(config.device)))
    elif (found := find_segmenter(config.segmenter)).network.kind == "head":
        score = _from_head(found.network, found.file.card.backbone, config)
    elif panoramic and found.sphere:
        return _from_unet(found.sphere, found.file.card.settings["height"], config)
    else:
        score = _from_unet(found.network, found.file.card.settings["height"], config)
    return (lambda rgb: _upright(through_cubemap(rgb, score))) if panoramic else score


def _upright(scores: Array) -> Array:
    """A panorama's (height, width, classes) chances, with the ground below and the sky above.

    The cube's top and bottom show no horizon, and without one a cloudy sky and smooth asphalt look alike.
    """
    rows = len(scores) // 3  # over 30° from the horizon, which no slope or tilt reaches
    for cap, possible, impossible in (
        (scores[:rows], Category.SKY, Category.FLAT),
        (scores[len(scores) - rows :], Category.FLAT, Category.SKY),
    ):
        cap[..., possible] += cap[..., impossible]
        cap[..., impossible] = 0
    return scores


def _from_head(network: Network, backbone: Backbone, config: BuildConfig) -> Score:
    trunk = Running(find_descriptor(backbone).network, config, []).trunk
    head = HeadSegmenter(Running(network, config, []).model)
    return lambda rgb: softmax(head.logits(strip := whole(rgb), trunk.view(strip)), axis=-1)


def _from_unet(network: Network, height: int, config: BuildConfig) -> Score:
    model = Running(network, config, []).model
    return lambda rgb: softmax(model(pixels=shrink(rgb, (2 * height, height))), axis=-1)


def _from_hub(model: HubModel) -> Score:
    names = [name for _, name in sorted(model.config.id2label.items())]
    categories = [min(category_named(name), _COUNT) for name in names]
    if others := [name for name, category in zip(names, categories, strict=True) if category == _COUNT]:
        if others == names:
            raise PanolocError(f"{model.config.name_or_path}: no class, such as {names[0]!r}, has a category")
        log.warning("These classes belong to no category, and stay unlabelled: %s", "; ".join(others))
    grouping = np.eye(_COUNT + 1, dtype=np.float32)[categories]
    return lambda rgb: model(rgb).logits[0].softmax(0).permute(1, 2, 0).cpu().numpy() @ grouping
