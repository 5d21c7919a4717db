"""Masks and depth images, as data sets store them."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.config import Scheme
from panoloc_core.errors import PanolocError, about
from panoloc_core.inputs.images import find_images, open_image
from panoloc_core.labels import UNKNOWN, Category

_NAMES = {
    Category.CONSTRUCTION: "building wall fence guardrail bridge tunnel house skyscraper tower railing",
    Category.SKY: "",
    Category.OBJECT: "pole polegroup trafficlight trafficsign sign signboard streetlight",
    Category.PERSON: "pedestrian rider cyclist bicyclist motorcyclist human",
    Category.NATURE: "vegetation terrain tree grass plant palm earth",
    Category.VEHICLE: "car truck bus van caravan trailer train motorcycle motorbike minibike bicycle",
    Category.FLAT: "road sidewalk pavement parking ground railtrack path lane crosswalk curb",
}
# Each scheme's classes, by their numbers.
_CLASSES: dict[Scheme, str] = {
    "panoloc": " ".join(category.name for category in Category),
    "camvid": "sky building pole road pavement tree trafficsign fence car pedestrian cyclist -",
    "cvrg-pano": "- flat construction object nature sky person vehicle",
    "cityscapes": "- - - - - - ground road sidewalk parking railtrack building wall fence guardrail bridge "
    "tunnel pole polegroup trafficlight trafficsign vegetation terrain sky person rider car truck bus "
    "caravan trailer train motorcycle bicycle",
}
# CamVid's own masks are coloured. Each digit is a channel, in steps of 64.
_CAMVID_COLOURS = {
    Category.CONSTRUCTION: "200 302 021 101 130 112",
    Category.SKY: "222",
    Category.OBJECT: "332 001 322 221 011",
    Category.PERSON: "110 321 103 121 023 303",
    Category.NATURE: "220 330",
    Category.VEHICLE: "102 123 323 312 211",
    Category.FLAT: "212 203 301 003 132 223",
}
_IMAGE_ENDING = re.compile(r"[-_](leftimg8bit|rgb|image)$")
_TRUTH_ENDINGS: tuple[str, ...] = (
    "",
    "_l",
    *(f"{a}{b}" for a in "-_" for b in ("mask", "label", "labels", "depth")),
)
_TRUTH_ENDINGS += ("_gtfine_labelids", "_gtcoarse_labelids")
_MASK_SUFFIXES = {".png", ".tif", ".tiff", ".bmp", ".pgm"}


@dataclass(frozen=True)
class Labelled:
    image: Path
    truth: Path  # its mask or its depth


def category_named(name: str) -> int:
    """Of a class such as "traffic light", "flat-road" or "car, auto"; UNKNOWN if it belongs to none."""
    words = re.findall("[a-z]+", re.sub("[,;].*", "", name.lower()))
    known = {word: one for one, names in _NAMES.items() for word in (one.name.lower(), *names.split())}
    return next((known[word] for word in ("".join(words), *words) if word in known), UNKNOWN)


def require_images(folder: Path) -> list[Path]:
    if not (found := find_images(folder)):
        raise PanolocError(f"{folder}: no images")
    return found


def find_truths(folder: Path, kind: str) -> list[Path]:
    """The masks or the depth images (`kind`) of a folder that may hold both, and Cityscapes' other files."""
    other = re.compile(f"[-_]({'depth' if kind == 'mask' else 'mask'}|color|instanceids|labeltrainids)$")
    found = [p for p in find_images(folder) if p.suffix.lower() in _MASK_SUFFIXES]
    if not (found := [path for path in found if not other.search(path.stem.lower())]):
        raise PanolocError(f"{folder}: no {kind} images; they must be lossless, such as PNG")
    return found


def pair_files(images: Path, truths: Path, kind: str) -> list[Labelled]:
    """By their paths, with the endings that data sets add. Every image must have one."""

    def key(path: Path, folder: Path) -> str:
        return path.relative_to(folder).with_suffix("").as_posix().lower()

    by_key, found = {key(path, truths): path for path in find_truths(truths, kind)}, {}
    for image in require_images(images):
        stems = key(image, images), _IMAGE_ENDING.sub("", key(image, images))
        named = (by_key.get(stem + ending) for stem in stems for ending in _TRUTH_ENDINGS)
        found[image] = next((path for path in named if path and not path.samefile(image)), None)
    taken = set(found.values())  # they may share the images' folder
    for image, truth in found.items():
        if not truth and image not in taken:
            raise PanolocError(f"{image}: {truths} has no other file of that name with its {kind}")
    return [Labelled(image, truth) for image, truth in found.items() if truth]


def read_mask(path: Path, scheme: Scheme) -> Array:
    """Categories, and UNKNOWN."""
    with about(path), open_image(path) as image:
        numbers = np.asarray(image)
        if scheme == "camvid" and image.mode == "P":  # its numbers may be mere places in the palette
            rgb = np.asarray(image.convert("RGB"))
            if rgb.any() and not (rgb % 64).any():
                return _from_camvid_colours(rgb)
        if numbers.ndim == 3:
            rgb = np.asarray(image.convert("RGB"))
            numbers = rgb[..., 0]
            if (rgb != numbers[..., None]).any():
                if scheme != "camvid":
                    raise PanolocError(f"a {scheme} mask holds a class number in each pixel, not a colour")
                return _from_camvid_colours(rgb)
        table = [category_named(name) for name in _CLASSES[scheme].split()]
        # Cityscapes' training numbers, which mean other classes, show themselves by their 255.
        strange = (numbers >= len(table)) & ((numbers != UNKNOWN) | (scheme == "cityscapes")) | ~(
            numbers >= 0
        )
        if strange.any():
            raise PanolocError(f"{numbers[strange][0]} is no class of {scheme}; is --labels right?")
    return np.array([*table, UNKNOWN], np.uint8).take(numbers.astype(int), mode="clip").reshape(numbers.shape)


def _from_camvid_colours(rgb: Array) -> Array:
    table = np.full(1000, UNKNOWN, np.uint8)
    for category, colours in _CAMVID_COLOURS.items():
        table[[int(digits) for digits in colours.split()]] = category
    mask = np.where((rgb % 64).any(axis=-1), np.uint8(UNKNOWN), table[rgb // 64 @ (100, 10, 1)])
    if ((mask == UNKNOWN) & rgb.any(axis=-1)).mean() > 0.05:
        raise PanolocError("its colours are not CamVid's")
    return np.asarray(mask)


def read_depth_m(path: Path, unit_m: float) -> Array:
    """Whole numbers count in `unit_m`, and floats in metres. 0 is unknown, and becomes NaN."""
    with about(path), open_image(path) as image:
        if image.mode != "F" and not image.mode.startswith("I"):
            raise PanolocError("a depth image has one channel of 16 or 32 bits")
        depth_m = np.asarray(image, np.float32) * np.float32(1 if image.mode == "F" else unit_m)
    return np.where(depth_m > 0, depth_m, np.float32(np.nan))
