"""Image files."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, UnreadableImageError, explain

SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm"}

# Cameras write sloppy EXIF, and large panoramas are normal. Pillow still refuses over 179 megapixels.
warnings.filterwarnings("ignore", module=r"PIL\.TiffImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def find_images(folder: Path) -> list[Path]:
    """The images in a folder and below it, by name, without hidden ones."""

    def refuse(error: OSError) -> None:
        raise PanolocError(f"{error.filename}: cannot list this folder: {error.strerror}")

    found, visited = [], set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "lost+found")
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path) as image:
            yield image
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not an image in a known format") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImageError(f"cannot read the image: {explain(error)}") from error


def upright_size(image: Image.Image) -> tuple[int, int]:
    """Width and height as `read_rgb` turns the image."""
    turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size[::-1] if turned else image.size


def read_rgb(path: Path, least_side_px: int = 720) -> Array:
    """Upright RGB bytes. A large JPEG is decoded at a fraction of its size, down to `least_side_px`."""
    with open_image(path) as image:
        if image.mode in ("RGB", "RGBA") and ";16" in str(image.tile):  # Pillow keeps only the upper 8 bits
            return _read_deep_colour(path)
        image.draft("RGB", (least_side_px, least_side_px))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            return as_rgb(np.asarray(image).astype(np.uint16))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _read_deep_colour(path: Path) -> Array:
    bgr = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is None:
        raise ValueError("it is damaged or truncated")
    return as_rgb(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))


def as_rgb(image: Array) -> Array:
    """Grey, RGB or RGBA, of 8 or 16 bits, as RGB bytes."""
    channels = image.shape[2] if image.ndim == 3 else 1
    if (
        image.dtype not in (np.uint8, np.uint16)
        or image.ndim not in (2, 3)
        or channels not in (1, 3, 4)
        or not image.size
    ):
        raise PanolocError(
            f"an image must be uint8 or uint16 and grey, RGB or RGBA, not {image.dtype} {image.shape}"
        )
    if channels == 4:  # first, as an opaque alpha fills all of the bits
        image = cv2.cvtColor(image, cv2.COLOR_RGBA2RGB)
    if image.dtype == np.uint16:  # sensors often fill only 10, 12 or 14 of the bits
        image = (image >> max(int(image.max()).bit_length() - 8, 0)).astype(np.uint8)
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if channels == 1 else image


def encode_jpeg(rgb: Array, quality: int) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[
        1
    ].tobytes()


def decode_jpeg(data: bytes) -> Array:
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    assert bgr is not None, "only for images that encode_jpeg made"
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
