"""Calibrating a map anew after panoramas were added, on the drives that it kept and on new ones."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from panoloc_core.features.extractor import Extractor
from panoloc_core.features.head import Heads
from panoloc_core.features.scene import SceneReader
from panoloc_core.mapping.calibrate import calibrate
from panoloc_core.mapping.drives import simulate_drives
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.trial_views import describe_frames, mixed, read_views, write_views
from panoloc_core.mapping.trials import RecordsWithout, TrialRunner
from panoloc_core.mapping.views import view_count
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.map import Map
from panoloc_core.runtime.model import Model

log = logging.getLogger(__name__)

_SPEAKS_FOR_THE_MAP = 0.25  # with a smaller share of it, the new panoramas' drives alone would not


def recalibrate(
    old: Map,
    draft: Path,
    new: Mapping[int, Extracted],
    records_without: RecordsWithout,
    models: Mapping[str, Model],
    threads: int,
) -> dict[str, object]:
    """Write the draft's views and trials, and give the fields of `Meta` that change.

    `new` holds the added and replaced panoramas, by their numbers in the draft.
    """
    meta, database = old.meta, PanoramaDatabase(draft)
    kept = [view for view in read_views(old.folder) if view.panorama not in new]
    share, count = len(new) / len(database), view_count(len(database))
    if not kept and share < _SPEAKS_FOR_THE_MAP:
        log.warning("The map keeps no drives to calibrate on, so its calibration stays; a new build has them")
        return {}

    heads = Heads.from_arrays(old.head, meta.retrieving.pooling)
    assert heads.depth
    assert meta.scenery
    read_scene = SceneReader(models, heads.depth)
    extractor = Extractor(models, meta.retrieving, meta.keypoints, meta.scenery)
    new_count = max(math.ceil(share * count), count - len(kept))
    frames = simulate_drives(new, database, extractor, new_count, meta.seed, threads)
    views = mixed(kept, describe_frames(frames, database, heads, read_scene, threads), count, meta.seed)
    calibration, weights, trials = calibrate(TrialRunner(database, records_without, threads), views)
    write_views(draft, views)
    np.save(draft / schema.TRIALS, trials)
    return {
        "calibration": _no_sharper(calibration, meta.calibration),
        "scenery": meta.scenery.model_copy(update={"weights": weights}),
    }


def _no_sharper(calibration: schema.Calibration, before: schema.Calibration) -> schema.Calibration:
    """Old landmarks cannot be triangulated anew without a trial's panorama, which flatters solved poses."""
    solved_scales = tuple(map(max, calibration.solved_scales, before.solved_scales))
    return calibration.model_copy(update={"solved_scales": solved_scales})
