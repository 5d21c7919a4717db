"""Pictures of what a place model on pixels has learned."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, PngImagePlugin

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError
from panoloc_core.files import replacing
from panoloc_core.nets.vae import Vae
from panoloc_core.train.division import Division
from panoloc_core.train.loop import seeded
from panoloc_core.train.observations import Observations
from panoloc_core.train.vae_batches import pose_features
from panoloc_core.train.vae_losses import sampled

_SHOWN, _MARGIN_PX = 12, 84
_MARK = b"Software\0panoloc"


def check_sheet(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise PanolocError(f"{path}: --out must end in .png")
    if path.exists() and not (path.is_file() and _MARK in path.read_bytes()[:100]):
        raise PanolocError(f"{path}: it exists and panoloc did not write it, so it is left alone")


def write_picture(path: Path, picture: Image.Image) -> None:
    (notes := PngImagePlugin.PngInfo()).add_text("Software", "panoloc")
    with replacing(path) as scratch:
        picture.save(scratch, pnginfo=notes)


def write_sheet(path: Path, model: Vae, seen: Observations, division: Division, seed: int) -> None:
    """Some images, and under each its reconstruction, its place's mean, and samples of its place."""
    seen = seen[np.linspace(0, len(seen) - 1, _SHOWN).astype(int)]
    with seeded(seed), torch.inference_mode():
        rows = {"image": seen.inputs} | _rows(model, seen, division)
    pixels = np.vstack([np.hstack(list(np.asarray(row, np.uint8))) for row in rows.values()])
    picture = Image.fromarray(np.pad(pixels, ((0, 0), (_MARGIN_PX, 0), (0, 0)), constant_values=255))
    for number, name in enumerate(rows):
        ImageDraw.Draw(picture).text((4, (number + 0.4) * len(pixels) / len(rows)), name, "black")
    write_picture(path, picture)


def _rows(model: Vae, seen: Observations, division: Division) -> dict[str, Array]:
    inputs, places = torch.tensor(seen.inputs).float(), torch.tensor(division.of[seen.items])
    if model.settings["kind"] == "holistic":
        poses = torch.tensor(pose_features(division.centres_m[places], seen.ecef_m, seen.headings_deg))
        own = model.encode(inputs, poses)[0]
        conditions = {"reconstruction": own, "from the pose": None, "sample": torch.randn_like(own)}
        return {name: model.render(places, poses, one).numpy() for name, one in conditions.items()}
    place = model.means[places], model.log_variances[places]
    codes = {"reconstruction": model.encode(inputs)[0], "place's mean": place[0]}
    codes |= {f"sample {number}": sampled(place) for number in (1, 2)}
    return {name: model.decoder(one).numpy() for name, one in codes.items()}
