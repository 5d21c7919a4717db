"""Dividing images or panoramas into places: by the user's labels or polygons, or by positions alone."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.geodesy import from_ecef
from panoloc_core.geometry.nearness import cover
from panoloc_core.inputs import polygons
from panoloc_core.inputs.tables import BLANKS, read_table
from panoloc_core.maps.cells import NOWHERE

MAX_PLACES = 5000
_REACH_M = 52.0  # a cover with this radius gives places about 50 m across


@dataclass(frozen=True)
class Division:
    names: list[str]
    of: Array  # each item's place, or -1
    centres_m: Array  # NaN without positions
    weak: bool  # only positions were given


def read_labels(names: Sequence[str], ecef_m: Array, path: Path) -> dict[str, str]:
    """The place of each item with these file names and positions, from polygons or from a table."""
    labels = _in_polygons(path, ecef_m) if path.suffix.lower() in polygons.SUFFIXES else _listed(path, names)
    with about(path):
        _labelled(labels, ecef_m)
    return dict(zip(names, labels, strict=True))


def divide(ecef_m: Array, labels: Sequence[str] = ()) -> Division:
    return _labelled(labels, ecef_m) if any(labels) else _by_position(ecef_m)


def extended(names: list[str], of: Array, ecef_m: Array) -> Division:
    """Places by position for the items that have none (-1). Those that exist keep their numbers."""
    known = np.flatnonzero(of >= 0)
    centres_m = _centres_m(of[known], ecef_m[known], len(names))
    apart_m, nearest = KDTree(centres_m).query(ecef_m)
    of = np.where((of < 0) & (apart_m <= _REACH_M * 0.6), nearest, of)
    if (far := of < 0).any() and (room := MAX_PLACES - len(names)):
        of[far] = len(names) + _by_position(ecef_m[far], room).of
    used, of = np.unique(np.where(of < 0, nearest, of), return_inverse=True)
    return _division([f"place {number}" for number in range(len(used))], of, ecef_m, weak=True)


def _by_position(ecef_m: Array, most: int = MAX_PLACES) -> Division:
    """As many places as it takes to cover the items, evened out by k-means."""
    if not np.isfinite(ecef_m).all():
        raise PanolocError("every image needs a place, or else a latitude and longitude")
    points, reach_m = ecef_m - ecef_m[0], _REACH_M
    while len(seeds := cover(points, reach_m)) > most:
        reach_m *= 1.3
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a cluster that ends empty, and is dropped
        of = np.unique(kmeans2(points, points[seeds], minit="matrix")[1], return_inverse=True)[1]
    return _division([f"place {number}" for number in range(of.max() + 1)], of, ecef_m, weak=True)


def _plain(text: str) -> str:
    return normalize("NFKC", text).casefold()


def _labelled(labels: Sequence[str], ecef_m: Array) -> Division:
    """Labels that differ only in letter case are one place. A blank or "none" is no place."""
    keys = list(map(_plain, labels))
    spelt = dict(zip(keys[::-1], labels[::-1], strict=True))
    numbers = {key: n for n, key in enumerate(dict.fromkeys(k for k in keys if k not in {*BLANKS, NOWHERE}))}
    if not numbers:
        raise PanolocError("no image has a place")
    return _division(
        [spelt[key] for key in numbers], np.array([numbers.get(key, -1) for key in keys]), ecef_m
    )


def _division(names: list[str], of: Array, ecef_m: Array, weak: bool = False) -> Division:
    if len(names) > MAX_PLACES:
        raise PanolocError(f"{len(names)} places, and a model holds at most {MAX_PLACES}")
    return Division(names, of, _centres_m(of[of >= 0], ecef_m[of >= 0], len(names)), weak)


def _centres_m(of: Array, ecef_m: Array, count: int) -> Array:
    totals_m = np.column_stack([np.bincount(of, axis, count) for axis in ecef_m.T])
    return np.asarray(totals_m / np.bincount(of, minlength=count).clip(1)[:, None])


def _in_polygons(path: Path, ecef_m: Array) -> list[str]:
    if not np.isfinite(ecef_m).all():
        raise PanolocError(f"{path}: polygons need a latitude and longitude for every image")
    shapes, points = polygons.read_polygons(path), np.array([from_ecef(point)[::-1] for point in ecef_m])
    found = polygons.name_points(shapes, points)
    if empty := sorted({name for name, _ in shapes} - set(found)):
        hint = "; GeoJSON has longitude first" if any(polygons.name_points(shapes, points[:, ::-1])) else ""
        raise PanolocError(f"{path}: no image was taken in {', '.join(map(repr, empty[:5]))}{hint}")
    return found


def _listed(path: Path, names: Sequence[str]) -> list[str]:
    """A row's path and a file's need agree only as far as the shorter goes, counted from the end."""
    by_name: dict[str, list[tuple[int, tuple[str, ...]]]] = {}
    for number, parts in enumerate(PurePosixPath(_plain(name)).parts[::-1] for name in names):
        by_name.setdefault(parts[0], []).append((number, parts))
    labels = [""] * len(names)
    for row in read_table(path, ("place",)):
        if _plain(label := row.cells.get("place", "")) in BLANKS:
            continue
        given = PurePosixPath(_plain(row.image)).parts[::-1] or ("",)
        found = [n for n, parts in by_name.get(given[0], []) if parts[: len(given)] == given[: len(parts)]]
        if len(found) != 1:
            raise PanolocError(f"{row.where}: {len(found) or 'no'} images are named {row.image}")
        if _plain(labels[found[0]]) not in ("", _plain(label)):
            raise PanolocError(f"{row.where}: {row.image} is already in {labels[found[0]]!r}")
        labels[found[0]] = label
    return labels
