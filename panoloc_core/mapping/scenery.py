"""Fitting to a map its depth head, and the weights of the semantic and depth scores."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize

from panoloc_core.arrays import Array
from panoloc_core.estimation.fusion import normalized
from panoloc_core.features.scene import DEPTH_RANGE_M, DepthHead
from panoloc_core.geometry import grid
from panoloc_core.labels import Category
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.survey import Survey
from panoloc_core.maps.landmarks import Landmarks
from panoloc_core.train.depth import Sample, fit_depth

_PANORAMAS = 150
_SURE = 0.25  # a landmark's sigma, as a share of its inverse depth
_CAMERA_HEIGHT_M = 2.2
NEAR_M = 10.0
_RIDGE = 2.0


def fit_map_depth(items: list[Extracted], survey: Survey) -> DepthHead:
    chosen = np.unique(np.linspace(0, len(items) - 1, _PANORAMAS).astype(int))
    return fit_depth(depth_sample(items[one], Landmarks.facing(survey.records(one))) for one in chosen)


def depth_sample(item: Extracted, found: Landmarks) -> Sample:
    """Each token's landmarks. The road has few, and is taken as level."""
    sure = found.sigma < _SURE * found.inverse + 0.005
    columns, rows = (
        (((found.angles_deg[sure] - (-180, grid.TOP_DEG)) * (1, -1)) // grid.TOKEN_DEG).astype(int).T
    )
    cells = rows.clip(0, grid.ROWS - 1), columns % grid.COLUMNS
    total, count = np.zeros((2, grid.ROWS, grid.COLUMNS))
    np.add.at(total, cells, -np.log(found.inverse[sure].clip(1 / DEPTH_RANGE_M[1])))
    np.add.at(count, cells, 1)
    logs = np.where(count > 0, total / count.clip(1), np.nan)
    if (mask := item.mask()) is not None:
        by_token = mask.reshape(grid.ROWS, grid.MASK_PX, -1, grid.MASK_PX)
        flat, sky = ((by_token == one).all(axis=(1, 3)) for one in (Category.FLAT, Category.SKY))
        below = np.sin(np.radians((np.arange(grid.ROWS)[:, None] + 0.5) * grid.TOKEN_DEG - grid.TOP_DEG))
        logs = np.where(flat & (below > 0.1), np.log(_CAMERA_HEIGHT_M / below.clip(0.1)), logs)
        logs[sky] = np.nan
    return item.tokens(), logs


def choose_weights(trials: Iterable[tuple[Sequence[Array], Array]], count: int) -> list[float]:
    """The weights, beside the first score's, under which the right candidates are the likeliest.

    A trial has 1 + `count` scores for each candidate, and each one's distance from the truth.
    """
    cases = [(np.array([normalized(s) for s in scores]), apart_m <= NEAR_M) for scores, apart_m in trials]
    cases = [(scores, right) for scores, right in cases if right.any()]

    def loss(values: Array) -> float:
        weights = np.exp(values[0]) * np.append(1, values[1:])
        misses = sum(
            np.logaddexp.reduce(logits := weights @ scores) - np.logaddexp.reduce(logits[right])
            for scores, right in cases
        )
        return float(misses + _RIDGE * (values[1:] ** 2).sum())

    found = minimize(loss, np.append(1.5, np.zeros(count)), bounds=[(0, 4)] + [(0, 2)] * count).x
    return [round(weight, 2) for weight in found[1:].tolist()]
