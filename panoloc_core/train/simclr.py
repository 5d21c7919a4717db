"""Training the encoders of masks and of depth without labels (Orhan's section 5.1.2)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from scipy.ndimage import binary_closing, distance_transform_edt

from panoloc_core.arrays import Array
from panoloc_core.config import EncoderPreset, Modality, Scheme, StepConfig
from panoloc_core.errors import PanolocError
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.scene import DEPTH_RANGE_M, lasting
from panoloc_core.geometry.grid import ENCODED_SIZE
from panoloc_core.inputs.masks import find_truths, read_depth_m, read_mask
from panoloc_core.inputs.tables import read_table
from panoloc_core.labels import LABELS, UNKNOWN, depth_bins
from panoloc_core.nets.encoder import Encoder
from panoloc_core.nets.trained import Card, read_trained, write_trained
from panoloc_core.progress import track_parallel
from panoloc_core.runtime.pytorch import choose_device
from panoloc_core.train.loop import CAMVID_LICENCE, file_facts, licences, run_steps, seeded, training
from panoloc_core.train.losses import nt_xent

TEMPERATURE, LEAST_CROP, MOST_TURN_DEG, BATCH = 0.07, 0.6, 3.0, 87
MOST_IMAGES = 100_000  # they are held in memory, at 20 kB each
_SMOOTHING_PX = 8
_KEPT_SIZE = (2 * ENCODED_SIZE[0], 2 * ENCODED_SIZE[1])


@dataclass(frozen=True)
class Source:
    """A folder, where each image is paired with itself, or a table of pairs that show one place."""

    path: Path
    scheme: Scheme = "panoloc"
    unit_m: float = 0.001

    def pairs(self, modality: Modality) -> list[tuple[Path, Path]]:
        if self.path.is_dir():
            return [
                (one, one) for one in find_truths(self.path, "mask" if modality == "semantic" else "depth")
            ]
        pairs = []
        for row in read_table(self.path, ("pair",)):
            if not (other := row.cells.get("pair", "").replace("\\", "/")):
                raise PanolocError(f"{row.where}: the row names no pair")
            pairs.append((self.path.parent / row.image, self.path.parent / other))
        return pairs

    def read(self, path: Path, modality: Modality) -> Array:
        if modality == "semantic":
            return lasting(resized_labels(read_mask(path, self.scheme), _KEPT_SIZE))
        return depth_bins(_as_a_head_sees(resized_labels(read_depth_m(path, self.unit_m), _KEPT_SIZE)))


def _as_a_head_sees(depth_m: Array) -> Array:
    """Smooth, and without the holes that a lidar leaves. Above all that is known is the sky."""
    known = np.isfinite(depth_m)
    filled = depth_m[tuple(distance_transform_edt(~known, return_distances=False, return_indices=True))]
    logs = cv2.GaussianBlur(np.log(np.nan_to_num(filled, nan=1).clip(*DEPTH_RANGE_M)), (0, 0), _SMOOTHING_PX)
    below = np.maximum.accumulate(
        binary_closing(np.pad(known, 2, "edge"), np.ones((1, 5)))[2:-2, 2:-2], axis=0
    )
    return np.where(below, np.exp(logs), np.inf)


def train_simclr(
    modality: Modality, sources: Sequence[Source], out: Path, preset: EncoderPreset | None, config: StepConfig
) -> float:
    """Gives the last loss."""
    with training(out) as work:
        listed = [[(one, *pair) for pair in one.pairs(modality)] for one in sources]
        pairs = [((one, a), (one, b)) for part in listed for one, a, b in part]
        files = list(dict.fromkeys(file for pair in pairs for file in pair))
        if len(pairs) < 2 or len(files) > MOST_IMAGES:
            raise PanolocError(f"{sources[0].path}: SimCLR takes 2 to {MOST_IMAGES} images, not {len(files)}")
        read = track_parallel(
            lambda one: one[0].read(one[1], modality), files, "Reading", config.thread_count
        )
        images, device = dict(zip(files, read, strict=True)), choose_device(config.device)
        if (
            modality == "depth"
            and not 0 < np.median([np.median(one[len(one) // 2 :]) for one in read[:500]]) < LABELS - 1
        ):
            raise PanolocError(f"{sources[0].path}: most depths are under 4 m or over 80 m; is --unit right?")

        start = read_trained(config.init, modality) if config.init else None
        if start and preset not in (None, start.card.settings["preset"]):
            raise PanolocError(f"{start.path}: it is no encoder of preset {preset}")
        preset = start.card.settings["preset"] if start else preset or "slim"
        assert preset
        with seeded(config.seed):
            model = (start.load(Encoder) if start else Encoder(preset)).to(device)

        def loss_of(random: np.random.Generator) -> torch.Tensor:
            batch = [pairs[n] for n in random.choice(len(pairs), min(BATCH, len(pairs)), replace=False)]
            views = [
                augment(images[pair[side]], random, preset == "slim") for side in (0, 1) for pair in batch
            ]
            return nt_xent(model.project(torch.tensor(np.stack(views), device=device)), TEMPERATURE)

        optimizer = (
            torch.optim.AdamW(model.parameters(), 4e-3, weight_decay=0.05)
            if preset == "slim"
            else torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, weight_decay=1e-4)
        )
        data = modality, preset, sources, file_facts(path for pair in pairs for _, path in pair)
        loss = run_steps(model, optimizer, loss_of, config, work, data)
        camvid = modality == "semantic" and any(one.scheme == "camvid" for one in sources)
        licence = licences(config.licence, CAMVID_LICENCE * camvid, start.card.licence if start else "")
        write_trained(out, Card(kind=modality, settings={"preset": preset}, licence=licence), model)
    return loss


def augment(labels: Array, random: np.random.Generator, like_a_frame: bool) -> Array:
    """The thesis's crop and turn. A frame also sees less than a window does."""
    area, aspect, across, down, turn = random.random(5).tolist()
    area = LEAST_CROP + (1 - LEAST_CROP) * area
    width = math.sqrt(area) * area ** (aspect - 0.5)  # of the whole; neither side exceeds it
    spans = np.array([width, area / width]) * labels.shape[::-1]
    centre = spans / 2 + (across, down) * (labels.shape[::-1] - spans) - 0.5
    turned = np.exp(1j * math.radians(MOST_TURN_DEG * (2 * turn - 1)))
    linear = np.array([[turned.real, -turned.imag], [turned.imag, turned.real]]) * (spans / ENCODED_SIZE)
    matrix = np.column_stack([linear, centre - linear @ (np.subtract(ENCODED_SIZE, 1) / 2)])
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(labels, matrix, ENCODED_SIZE, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    if like_a_frame and random.random() < 0.6:
        side, top, bottom = (random.uniform(-0.3, 1, 3).clip(0) * (14, 26, 8)).astype(int).tolist()
        view[:top] = view[len(view) - bottom :] = UNKNOWN
        view[:, :side] = view[:, view.shape[1] - side :] = UNKNOWN
    return view
