"""Searching with the descriptor as it stands: for the next epoch's examples, and for its recall."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from panoloc_core.arrays import Array
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.features.head import Head
from panoloc_core.progress import track
from panoloc_core.train.fit import with_reduction
from panoloc_core.train.streets import Streets
from panoloc_core.train.student import Student

NEGATIVES = 10
POSITIVES = 3
_POSITIVE_WITHIN_M = 15.0
_PCA_WINDOWS = 600


@dataclass(frozen=True)
class Example:
    panorama: int
    view: str
    positives: list[tuple[int, int]]  # panorama and window, most similar first
    negatives: list[tuple[int, int]]


def read(student: Student, streets: Streets, panorama: int, name: str = "cylinder") -> Array:
    with torch.no_grad():
        return student.features(streets.stashes[panorama].read(name)).cpu().numpy()


def mine(student: Student, streets: Streets, views: int, seed: int) -> tuple[list[Example], float]:
    """An example for each training view, and the share of left-out views whose best match is right."""
    head = Head.from_arrays(student.head_arrays(), student.pooling)
    if not head.reduce:
        sources = [partial(read, student, streets, one) for one in streets.training]
        head = with_reduction(head, sources, seed, _PCA_WINDOWS)
    everywhere = track(range(len(streets.ecef_m)), "Describing panoramas", len(streets.ecef_m))
    index = np.stack([head.describe_panorama(read(student, streets, one)) for one in everywhere])
    trains = np.isin(np.arange(len(index)), streets.training)
    examples, right = [], []
    for panorama in (*streets.training, *streets.left_out):
        apart_m, names = streets.distances_m(panorama), [f"view{number}" for number in range(views)]
        queries = np.stack([head.describe_view(read(student, streets, panorama, name)) for name in names])
        for name, scores in zip(names, np.tensordot(queries, index, (1, 2)), strict=True):
            order = np.argsort(-scores.max(axis=1))
            order = order[apart_m[order] > SAME_SPOT_M]
            if not trains[panorama]:
                right.append(apart_m[order[0]] <= RIGHT_WITHIN_M)
                continue
            order = order[trains[order]]
            near = order[apart_m[order] <= _POSITIVE_WITHIN_M][:POSITIVES].tolist() or [panorama]
            far = order[apart_m[order] > RIGHT_WITHIN_M][:NEGATIVES].tolist()
            if far:
                windows = ([(one, int(scores[one].argmax())) for one in side] for side in (near, far))
                examples.append(Example(panorama, name, *windows))
    return examples, float(np.mean(right))
