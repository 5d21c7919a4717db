"""Training a segmenter on images and their masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from panoloc_core.arrays import Array
from panoloc_core.config import Scheme, SegmenterConfig
from panoloc_core.errors import PanolocError
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.warp import shrink
from panoloc_core.inputs.masks import Labelled, pair_files, read_mask
from panoloc_core.labels import UNKNOWN, Category
from panoloc_core.nets.mask_head import MaskHead
from panoloc_core.nets.trained import Card, read_trained, write_trained
from panoloc_core.nets.unet import Unet
from panoloc_core.runtime.pytorch import choose_device
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train.augment import other_day
from panoloc_core.train.crops import check_shapes, default_backbone, random_crop, read_image
from panoloc_core.train.loop import CAMVID_LICENCE, file_facts, licences, run_steps, seeded, training
from panoloc_core.train.ranks import shared_parallel
from panoloc_core.train.stash import Stash, halved

_BATCH = {"head": 8, "unet": 2}
_RATE = 4e-3


@dataclass(frozen=True)
class DataSet:
    images: Path
    masks: Path
    scheme: Scheme
    panoramic: bool


@dataclass(frozen=True)
class _Example:
    files: Labelled
    source: DataSet

    def read(self) -> tuple[Array, Array]:
        rgb = read_image(self.files.image, self.source.panoramic)
        mask = read_mask(self.files.truth, self.source.scheme)
        check_shapes(self.files.truth, mask, rgb)
        return rgb, mask

    @property
    def key(self) -> object:
        return file_facts([self.files.image, self.files.truth]), self.source.scheme, self.source.panoramic


def train_segmenter(sets: Sequence[DataSet], out: Path, config: SegmenterConfig) -> float:
    """Gives the last loss."""
    if config.kind == "equiconv" and (flat := [one for one in sets if not one.panoramic]):
        raise PanolocError(
            f"{flat[0].images}: equiconv trains on panoramas alone; pass --panoramas if they are, or train "
            "stdconv on them and pass that as --init"
        )
    with training(out) as work:
        examples = [_Example(pair, one) for one in sets for pair in pair_files(one.images, one.masks, "mask")]
        model, card = _start(config, sets)
        device = choose_device(config.device)
        stashes = _prepare(examples, work, config)

        def loss_of(random: np.random.Generator) -> Tensor:
            drawn = [
                _head_sample(stashes[n], config.crops, random)
                if config.kind == "head"
                else _unet_sample(stashes[n], examples[n].source.panoramic, random)
                for n in random.integers(len(stashes), size=config.batch or _BATCH[card.kind])
            ]
            *inputs, masks = (
                torch.tensor(np.stack(part), device=device) for part in zip(*drawn, strict=True)
            )
            return _loss(model.logits(*inputs), masks.long())

        optimizer = torch.optim.AdamW(model.to(device).parameters(), _RATE, weight_decay=0.05)
        loss = run_steps(model, optimizer, loss_of, config, work, [one.key for one in examples])
        write_trained(out, card, model)
    return loss


def _start(config: SegmenterConfig, sets: Sequence[DataSet]) -> tuple[MaskHead | Unet, Card]:
    card = Card(kind="head" if config.kind == "head" else "unet", backbone=config.backbone)
    start = read_trained(config.init, card.kind) if config.init else None
    if card.kind == "unet":
        width = start.card.settings["width"] if start else config.width
        card.settings = {"width": width, "height": config.height, "equiconv": config.kind == "equiconv"}
        card.settings["panoramic"] = any(one.panoramic for one in sets)
    camvid = any(one.scheme == "camvid" for one in sets)
    card.licence = licences(config.licence, CAMVID_LICENCE * camvid, start.card.licence if start else "")
    make = MaskHead if card.kind == "head" else Unet
    with seeded(config.seed):
        model = make(**card.settings)
        if start:
            model.load_state_dict(start.load(make).state_dict())
    return model, card


def _prepare(examples: list[_Example], work: Path, config: SegmenterConfig) -> list[Stash]:
    """For the head, crops with their tokens. For a UNet, each image at its size."""
    backbone = default_backbone(config, config.backbone) if config.kind == "head" else None

    def prepare(number: int) -> Stash:
        example, size = examples[number], (2 * config.height, config.height)
        stash = Stash(work, example.key, (backbone.key, config.crops, config.seed) if backbone else size)
        if stash.names():
            return stash
        (rgb, mask), random = example.read(), np.random.default_rng([config.seed, number])
        arrays = {} if backbone else {"pixels": shrink(rgb, size), "mask": resized_labels(mask, size)}
        for crop in range(config.crops if backbone else 0):
            assert backbone
            strip, cut = random_crop(rgb, mask, UNKNOWN, example.source.panoramic, random)
            tokens = halved(backbone.trunk.view(strip))
            arrays |= {f"tokens{crop}": tokens, f"pixels{crop}": strip.pixels, f"mask{crop}": cut}
        stash.write(**arrays)
        return stash

    with limit_threads(1):
        return shared_parallel(prepare, range(len(examples)), "Reading images", config.thread_count)


def _head_sample(stash: Stash, crops: int, random: np.random.Generator) -> tuple[Array, ...]:
    crop, (down, across) = random.integers(crops), random.integers(2, size=2)
    tokens, pixels, mask = (stash.read(f"{name}{crop}") for name in ("tokens", "pixels", "mask"))
    return tokens, pixels.astype(np.float32), mask[down::2, across::2]


def _unet_sample(stash: Stash, panoramic: bool, random: np.random.Generator) -> tuple[Array, ...]:
    pixels, mask = stash.read("pixels"), stash.read("mask")
    columns = np.roll(np.arange(mask.shape[1]), random.integers(mask.shape[1]) * panoramic)
    columns = columns[:: random.choice([-1, 1])]
    pixels = other_day(pixels, random) if random.random() < 0.2 else pixels
    return pixels[:, columns].astype(np.float32), mask[:, columns]


def _loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross-entropy, and a soft IoU that gives the rare categories their share."""
    logs, numbers = functional.log_softmax(logits, 1), torch.arange(len(Category), device=masks.device)
    truth, known = (masks[:, None] == numbers[:, None, None]).float(), (masks != UNKNOWN)[:, None]
    chances = logs.exp() * known
    both, either = (one.sum((0, 2, 3)) for one in (chances * truth, chances + truth))
    return 1 - ((both + 1) / (either - both + 1)).mean() - (logs * truth).sum() / known.sum().clamp(min=1)
