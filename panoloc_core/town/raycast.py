"""Finds the nearest quad along each ray from one origin."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from panoloc_core.town.atlas import Atlas
from panoloc_core.town.surfaces import Floats, Quads

_AZIMUTH_BINS = 2048
_SLACK = 1e-4
_FIRST_CULL_M = 15.0  # about a street's width: nearer than this, few quads are hidden


class Hits(NamedTuple):
    """Per ray. Where nothing is hit, the range is infinite and the rest has no meaning."""

    range_m: Floats
    quad: NDArray[np.intp]
    u: Floats
    v: Floats


def cast(quads: Quads, atlas: Atlas, origin_enu: Floats, rays_enu: Floats) -> Hits:
    """Cast (3, ...) unit rays. Quad 0 is the ground, and is taken to be endless.

    The rays are sorted by azimuth and the quads by distance, so each quad meets only the rays
    in its own azimuth and elevation range that have not already ended in front of it.
    Each time the distance doubles, the skyline so far is measured, and quads below it are skipped.
    """
    flat = rays_enu.reshape(3, -1)
    bins = np.minimum(_azimuth_bin(np.arctan2(flat[1], flat[0])), _AZIMUTH_BINS - 1).astype(np.uint16)
    order = np.argsort(bins, kind="stable")
    starts = [0, *np.cumsum(np.bincount(bins, minlength=_AZIMUTH_BINS)).tolist()]
    x, y, z = (axis.take(order) for axis in flat)
    planes = _planes(quads, origin_enu)
    first_bin, last_bin, lowest, highest, nearest_m = _bounds(quads.corners_enu() - origin_enu)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        range_m, u, v = _intersect(planes[0].tolist(), x, y, z)
        range_m[~(range_m > 0)] = np.inf
        quad = np.zeros(len(order), np.intp)
        skyline, next_cull_m = [-1.0] * _AZIMUTH_BINS, _FIRST_CULL_M
        for index in (1 + np.argsort(nearest_m[1:], kind="stable")).tolist():
            if nearest_m[index] > next_cull_m:
                skyline = _skyline(z, range_m > nearest_m[index], starts)
                next_cull_m = 2 * nearest_m[index]
            for first, last in _unwrap(first_bin[index], last_bin[index]):
                span = slice(starts[first], starts[last + 1])
                if span.start == span.stop or highest[index] + _SLACK < min(skyline[first : last + 1]):
                    continue
                open_rays = (range_m[span] > nearest_m[index]) & (z[span] >= lowest[index])
                rays = (open_rays & (z[span] <= highest[index])).nonzero()[0] + span.start
                if not len(rays):
                    continue
                hit_m, hit_u, hit_v = _intersect(planes[index].tolist(), x[rays], y[rays], z[rays])
                hit = (hit_m > 0) & (hit_m < range_m[rays]) & atlas.covers(quads.texture[index], hit_u, hit_v)
                rays = rays[hit]
                range_m[rays], quad[rays], u[rays], v[rays] = hit_m[hit], index, hit_u[hit], hit_v[hit]
    sky = np.isinf(range_m)
    u[sky] = v[sky] = 0
    unsort = np.empty_like(order)
    unsort[order] = np.arange(len(order))
    unsort = unsort.reshape(rays_enu.shape[1:])
    return Hits(range_m[unsort], quad[unsort], u[unsort], v[unsort])


def _skyline(z: Floats, is_open: NDArray[np.bool_], starts: list[int]) -> list[float]:
    """Per azimuth bin, the least z of the rays that have not ended yet; infinite if all have."""
    open_z = np.where(is_open, z, np.float32(np.inf))
    has_rays = np.diff(starts) > 0
    skyline = np.full(_AZIMUTH_BINS, np.inf)
    skyline[has_rays] = np.minimum.reduceat(open_z, np.array(starts[:-1])[has_rays])
    return list(skyline.tolist())


def _planes(quads: Quads, origin_enu: Floats) -> Floats:
    """(N, 3, 4): the height above each quad, and u and v, as affine functions of offset from the origin."""
    u_axis, v_axis = (edge / (edge**2).sum(axis=1, keepdims=True) for edge in (quads.right_enu, quads.up_enu))
    axes = np.stack([quads.normals_enu(), u_axis, v_axis], axis=1)
    at_origin = (axes * (origin_enu - quads.corner_enu)[:, None]).sum(axis=2, keepdims=True)
    return np.asarray(np.concatenate([axes, at_origin], axis=2), np.float32)


def _intersect(plane: list[list[float]], x: Floats, y: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    range_m = np.float32(-plane[0][3]) / _dot(plane[0], x, y, z)
    u = range_m * _dot(plane[1], x, y, z) + np.float32(plane[1][3])
    v = range_m * _dot(plane[2], x, y, z) + np.float32(plane[2][3])
    return range_m, u, v


def _dot(axis: list[float], x: Floats, y: Floats, z: Floats) -> Floats:
    """Most quads are aligned with the grid, so zero terms are worth skipping."""
    first, *rest = (
        values * np.float32(weight) for weight, values in zip(axis, (x, y, z), strict=False) if weight
    )
    return sum(rest, first)


def _azimuth_bin(azimuth_rad: NDArray[np.floating]) -> NDArray[np.int32]:
    return np.asarray(np.floor((azimuth_rad + np.pi) * (_AZIMUTH_BINS / (2 * np.pi))), np.int32)


def _unwrap(first_bin: int, last_bin: int) -> list[tuple[int, int]]:
    if first_bin <= last_bin:
        return [(first_bin, last_bin)]
    return [(first_bin, _AZIMUTH_BINS - 1), (0, last_bin)]


def _bounds(corners_m: Floats) -> tuple[list[int], list[int], list[float], list[float], list[float]]:
    """Per quad: first and last azimuth bin, least and greatest ray z, and least range."""
    xy_m = corners_m[..., 0].astype(np.float64) + 1j * corners_m[..., 1]
    middle_m = xy_m.mean(axis=1)
    turns_rad = np.angle(xy_m * middle_m.conj()[:, None])
    surrounds = (np.ptp(turns_rad, axis=1) > 3.1) | (np.abs(middle_m) < _SLACK)
    first = _azimuth_bin(np.angle(middle_m) + turns_rad.min(axis=1) - _SLACK) % _AZIMUTH_BINS
    last = _azimuth_bin(np.angle(middle_m) + turns_rad.max(axis=1) + _SLACK) % _AZIMUTH_BINS
    first[surrounds], last[surrounds] = 0, _AZIMUTH_BINS - 1

    edges_m = np.roll(xy_m, 1, axis=1) - xy_m
    along = np.clip(-(xy_m * edges_m.conj()).real / np.maximum(np.abs(edges_m) ** 2, 1e-12), 0, 1)
    near_m = np.where(surrounds, 0, np.abs(xy_m + along * edges_m).min(axis=1))
    far_m = np.abs(xy_m).max(axis=1)
    bottom_m, top_m = corners_m[..., 2].min(axis=1), corners_m[..., 2].max(axis=1)
    lowest = np.sin(np.arctan2(bottom_m, np.where(bottom_m < 0, near_m, far_m))) - _SLACK
    highest = np.sin(np.arctan2(top_m, np.where(top_m > 0, near_m, far_m))) + _SLACK
    nearest_m = np.hypot(near_m, np.clip(0, bottom_m, top_m)) * (1 - _SLACK)
    return first.tolist(), last.tolist(), lowest.tolist(), highest.tolist(), nearest_m.tolist()
