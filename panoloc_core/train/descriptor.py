"""Training a descriptor on geo-tagged panoramas: SFRS's way for NetVLAD, and GeM's way for the others."""

import copy
import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from panoloc_core.config import TrainConfig
from panoloc_core.errors import PanolocError, about
from panoloc_core.features.bands import identity, sample_bands
from panoloc_core.features.head import Head
from panoloc_core.features.trunks import ConvTrunk
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.nets.catalog import Descriptor, find_descriptor, write_descriptor
from panoloc_core.nets.cnn import Cnn
from panoloc_core.progress import batched, track
from panoloc_core.runtime.pytorch import TorchModel, choose_device
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train import losses, ranks
from panoloc_core.train.fit import complete_head
from panoloc_core.train.loop import training
from panoloc_core.train.mining import Example, mine, read
from panoloc_core.train.resume import Progress, latest_good
from panoloc_core.train.running import Running
from panoloc_core.train.stash import Stash
from panoloc_core.train.streets import Streets, extract_streets, positions_m, split
from panoloc_core.train.student import Student, cut_window
from panoloc_core.train.whitening import whitened

log = logging.getLogger(__name__)

_BATCH = 8
_HEAD_STEP = 0.001  # of the typical size of each array's entries
_NETWORK_STEP = 0.001
_GEM_NEGATIVES = 5


@dataclass(frozen=True)
class Outcome:
    first_recall: float
    recall: float
    epochs: int | None  # None where training did harm, and the start was written


def train_descriptor(folder: Path, out: Path, positions: Path | None, config: TrainConfig) -> Outcome:
    """Write the last epoch that is not clearly worse than the best, on the streets left out."""
    with training(out) as work:
        return _train_in(work, folder, out, positions, config)


def _train_in(work: Path, folder: Path, out: Path, positions: Path | None, config: TrainConfig) -> Outcome:
    found = read_panoramas(folder, positions, Skipped(), Georeference.given(config.crs, config.datum))
    samples = sample_bands(folder, found)
    with about(folder):
        split(positions_m(found))
    start, device = find_descriptor(config.model, config.pooling), choose_device(config.device)
    network = start.network.source
    if isinstance(network, Path):
        raise PanolocError(f"{network}: an ONNX model cannot be trained")
    cnn = network if isinstance(network, Cnn) else None
    deep = config.layers == "last-stage" or (config.layers == "auto" and cnn and device.type == "cuda")
    if deep and not cnn:
        raise PanolocError("only a CNN's last stage can be trained; for DINOv2, pass --layers head")
    log.info("Training %s of %s on %s", "the last stage" if deep else "the head", start.name, device.type)

    if deep:
        trunk, key = ConvTrunk(TorchModel(network, device, "begin")), f"begun {start.network.digest}"
    else:
        running = Running(start.network, config, samples)
        trunk, key = running.trunk, running.key  # type: ignore[assignment]
    with limit_threads(1), about(folder):
        streets = extract_streets(found, trunk, key, work, config)
    with limit_threads(config.thread_count):
        best = student = _first_student(start, cnn if deep else None, streets, config).to(device)
        examples, first_recall = _mine(student, streets, config)
        log.info("At the start: recall %.3f on the streets left out", first_recall)
        if not start.head:  # a head that was trained before is taken further as it is
            head = whitened(student, streets, examples, config.seed)
            student = Student(head, start.pooling, student.cnn).to(device)
        job = key, start.name, [*map(identity, found)], streets.ecef_m.tolist()
        progress = _train(student, streets, Stash(work, *job, config.model_dump(exclude={"threads"})), config)
    arrays = best.head_arrays() | start.head
    queries = len(streets.left_out) * config.views_per_panorama
    recall = progress.recalls[epoch := latest_good(progress.recalls, queries)]
    if improved := latest_good([first_recall, recall], queries):
        best, arrays = progress.best, progress.best.head_arrays()
    write_descriptor(out, start, arrays, best.cnn or cnn)
    return Outcome(first_recall, recall, epoch if improved else None)


def _mine(student: Student, streets: Streets, config: TrainConfig) -> tuple[list[Example], float]:
    return ranks.from_first(lambda: mine(student, streets, config.views_per_panorama, config.seed))


def _first_student(start: Descriptor, cnn: Cnn | None, streets: Streets, config: TrainConfig) -> Student:
    """NetVLAD trains without its PCA, which each map fits anew."""
    bare = Student(Head(), start.pooling, cnn).to(choose_device(config.device))
    sources = [partial(read, bare, streets, one) for one in streets.training]
    head = complete_head(start, sources, config.seed, reduced=start.pooling != "netvlad")
    return Student(replace(head, reduce=None) if start.pooling == "netvlad" else head, start.pooling, cnn)


def _train(student: Student, streets: Streets, checkpoint: Stash, config: TrainConfig) -> Progress[Student]:
    groups = [
        {"params": [value], "lr": _step(name, value)}
        for name, value in student.named_parameters()
        if value.requires_grad
    ]
    ranks.copy_first(student)
    optimizer, teacher = torch.optim.Adam(groups), copy.deepcopy(student)
    progress = Progress(checkpoint, student, optimizer, teacher)
    generations = min(len(losses.TEACHER_TEMPERATURES), config.epochs)
    while True:
        epoch = len(progress.recalls)
        examples, recall = _mine(student, streets, config)
        log.info("After %d of %d epochs: recall %.3f on the streets left out", epoch, config.epochs, recall)
        progress.judge(recall, len(streets.left_out) * config.views_per_panorama)
        if epoch == config.epochs:
            return progress
        generation = epoch * generations // config.epochs
        if generation > (epoch - 1) * generations // config.epochs:
            teacher.load_state_dict(student.state_dict())
        order = np.random.default_rng([config.seed, epoch]).permutation(len(examples))
        for batch in batched(track(order, f"Epoch {epoch + 1}", len(order)), max(_BATCH, ranks.size())):
            optimizer.zero_grad()
            for number in batch[ranks.rank() :: ranks.size()]:
                _loss(student, teacher, generation, streets, examples[number]).backward()  # type: ignore[no-untyped-call]
            ranks.average_gradients(student)
            optimizer.step()
        progress.save()


def _step(name: str, value: torch.Tensor) -> float:
    size = max(float(value.detach().square().mean().sqrt()), 1e-3)
    return size * (_NETWORK_STEP if name.startswith("cnn.") else _HEAD_STEP)


def _loss(
    student: Student, teacher: Student, generation: int, streets: Streets, example: Example
) -> torch.Tensor:
    view = streets.stashes[example.panorama].read(example.view)

    def windows(places: list[tuple[int, int]]) -> list[np.ndarray]:
        return [cut_window(streets.stashes[one].read("cylinder"), window) for one, window in places]

    if student.pooling != "netvlad":
        both = windows([example.positives[0], *example.negatives[:_GEM_NEGATIVES]])
        found = student.similarities(view, both, regions=False)[:, 0]
        return losses.contrastive(found[0], found[1:])
    positives = windows(example.positives if generation else example.positives[:1])
    found = student.similarities(view, positives + windows(example.negatives), regions=generation > 0)
    loss = losses.two_way_softmax(found[0, 0], found[len(positives) :].amax(1))  # each one's hardest region
    if not generation:
        return loss
    with torch.no_grad():
        taught = teacher.similarities(view, positives, regions=True)
    return loss + losses.region_supervision(found[: len(positives)], taught, generation)
