"""Several methods on the same frames. They take turns, so that a busy machine slows all alike."""

from collections.abc import Callable
from itertools import starmap
from pathlib import Path

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import about
from panoloc_core.evaluate.metrics import shares_within
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.bags.bag import Bag
from panoloc_core.inputs.bags.files import is_bag
from panoloc_core.inputs.bags.truth import truth_topics
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.frame import Frame, Frames, Truth, TruthOf
from panoloc_core.inputs.frames import TABLE_SUFFIXES, FrameReader
from panoloc_core.inputs.tables import read_table
from panoloc_core.progress import batched, track
from panoloc_core.stopwatch import Stopwatch

_TURN_FRAMES = 10

Guess = tuple[Array, float]  # the Earth-centred position, and the heading
Method = Callable[[Array, Frame], Guess]


def open_frames(
    reader: FrameReader, path: Path, georeference: Georeference | None = None
) -> tuple[Frames, TruthOf]:
    if path.exists() and _has_truth(path, georeference):
        return reader.with_truth(path, None, None if is_bag(path) else georeference)
    return reader.open([path]), lambda *_: None


def _has_truth(path: Path, georeference: Georeference | None) -> bool:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return is_bag(path) and len(truth_topics(Bag(path))) == 1
    for row in read_table(path, of_frames=True, georeference=georeference):
        if row.position():
            return True
        if row.needs_position:
            return False
    return False


def race(
    methods: dict[str, Method], frames: Frames, truth_of: TruthOf
) -> tuple[int, dict[str, dict[str, float]]]:
    """The number of frames, and each method's figures. Accuracy is given where there is truth."""
    guesses: dict[str, list[Guess]] = {name: [] for name in methods}
    watches, truths = list[Stopwatch](), list[Truth | None]()
    for turn in batched(enumerate(track(frames, "Localizing", frames.total)), _TURN_FRAMES):
        loaded = []
        for _, frame in turn:
            with about(frame.name):
                loaded.append((frame.load(), frame, Stopwatch()))
        for name, method in methods.items():
            for rgb, frame, watch in loaded:
                with watch(name):
                    guesses[name].append(method(rgb, frame))
        watches += [watch for *_, watch in loaded]
        truths += starmap(truth_of, turn)
    return len(watches), {
        name: {"ms_per_frame": float(np.median([w.ms[name] for w in watches])), **_accuracy(found, truths)}
        for name, found in guesses.items()
    }


def _accuracy(guesses: list[Guess], truths: list[Truth | None]) -> dict[str, float]:
    if not (pairs := [(guess, truth) for guess, truth in zip(guesses, truths, strict=True) if truth]):
        return {}
    errors_m = [float(distance_m(guess[0], to_ecef(t.latitude, t.longitude))) for guess, t in pairs]
    turns_deg = [abs(wrap_deg(guess[1] - t.heading_deg)) for guess, t in pairs if t.heading_deg is not None]
    shares = shares_within(errors_m)
    figures = {
        "within_10_m": shares["10"],
        "within_25_m": shares["25"],
        "median_error_m": float(np.median(errors_m)),
    }
    return figures | ({"median_heading_error_deg": float(np.median(turns_deg))} if turns_deg else {})
