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
from panoloc_core.inputs import polygons
from panoloc_core.inputs.tables import read_table
from panoloc_core.maps.cells import NOWHERE

MAX_PLACES = 5000
_REACH_M = 52.0  # a cover with this radius gives places about 50 m across


@dataclass(frozen=True)
class Division:
    names: list[str]
    of: Array  # each item's place, or -1
    centres_m: Array  # NaN without positions
    weak: bool  # only positions were given


def divide(names: Sequence[str], ecef_m: Array, places: Path | None, labels: Sequence[str] = ()) -> Division:
    """Items with these file names and positions, by a file of `places`, or else by their own labels."""
    if not places:
        return _labelled(labels, ecef_m) if any(labels) else _by_position(ecef_m)
    found = (
        _in_polygons(places, ecef_m) if places.suffix.lower() in polygons.SUFFIXES else _listed(places, names)
    )
    with about(places):
        return _labelled(found, ecef_m)


def _by_position(ecef_m: Array) -> Division:
    """As many places as it takes to cover the items, evened out by k-means."""
    if not np.isfinite(ecef_m).all():
        raise PanolocError("every image needs a place, or else a latitude and longitude")
    points = ecef_m - ecef_m[0]
    tree, free, seeds = KDTree(points), np.ones(len(points), bool), []
    for index in np.lexsort(points.T):
        if free[index]:
            seeds.append(index)
            free[tree.query_ball_point(points[index], _REACH_M)] = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a cluster that ends empty, and is dropped
        of = np.unique(kmeans2(points, points[seeds], minit="matrix")[1], return_inverse=True)[1]
    return _division([f"place {number}" for number in range(of.max() + 1)], of, ecef_m, weak=True)


def _labelled(labels: Sequence[str], ecef_m: Array) -> Division:
    """Labels that differ only in letter case are one place. A blank or "none" is no place."""
    keys = [label.casefold() for label in labels]
    spelt = dict(zip(keys[::-1], labels[::-1], strict=True))
    numbers = {key: n for n, key in enumerate(dict.fromkeys(k for k in keys if k not in ("", NOWHERE)))}
    if not numbers:
        raise PanolocError("no image has a place")
    return _division(
        [spelt[key] for key in numbers], np.array([numbers.get(key, -1) for key in keys]), ecef_m
    )


def _division(names: list[str], of: Array, ecef_m: Array, weak: bool = False) -> Division:
    if len(names) > MAX_PLACES:
        raise PanolocError(
            f"{len(names)} places, and a model holds at most {MAX_PLACES}; name fewer in --places"
        )
    return Division(names, of, np.array([ecef_m[of == n].mean(axis=0) for n in range(len(names))]), weak)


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
    """A row may give a file's whole path, or its name alone where that is unique."""
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(normalize("NFC", one).casefold() for one in names):
        for key in {name, PurePosixPath(name).name}:
            numbers.setdefault(key, []).append(number)
    labels = [""] * len(names)
    for row in read_table(path, ("place",)):
        key, label = normalize("NFC", row.image).casefold(), row.cells.get("place", "")
        found = numbers.get(key) or numbers.get(PurePosixPath(key).name, [])
        if label and len(found) != 1:
            raise PanolocError(f"{row.where}: {len(found) or 'no'} images are named {row.image}")
        for number in found if label else ():
            if labels[number].casefold() not in ("", label.casefold()):
                raise PanolocError(f"{row.where}: {row.image} is already in {labels[number]!r}")
            labels[number] = label
    return labels
