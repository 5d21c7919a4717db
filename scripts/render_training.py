"""Render the synthetic towns and streets on which the shipped models are trained, on every core.

python scripts/render_training.py OUT
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from panoloc_core.geometry import grid
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.progress import track
from panoloc_core.town.dataset import panorama_stations, write_view
from panoloc_core.town.layout import Town
from panoloc_core.town.render import DUSK, NOON, OVERCAST, render
from panoloc_core.town.varied.photographs import photograph

TOWNS = range(10, 18)  # seeds; the demo's towns are 3 and 4
FRAMES, PAIRS = 16, 300  # in each town
STREETS, PHOTOGRAPHS = range(128), 8  # seeds, and pictures of each street
WINDOW = grid.WIDE.band(grid.WINDOW_COLUMNS).rays(80, 64)


def look(town, at, rays, random):
    """From near a station, at any height and on any day."""
    origin = (*np.add((at.east_m, at.north_m), random.uniform(-2, 2, 2)), random.uniform(1.5, 2.5))
    light = (NOON, OVERCAST, DUSK)[random.integers(3)]
    turn = enu_from_camera(at.heading_deg + random.normal(0, 4), random.normal(0, 2))
    return render(town, origin, rays @ turn.T, light, int(random.integers(4)))


def anywhere(stations, random):
    return replace(stations[random.integers(len(stations))], heading_deg=random.uniform(0, 360))


def write_town(out, seed):
    """Frames, and pairs of nearby windows. Gives the pairs' names."""
    town, random = Town.generate(seed, 1), np.random.default_rng(seed)
    stations = panorama_stations(town)
    for number in range(FRAMES):
        rays = Camera.from_hfov(random.uniform(60, 100)).resized(400, 300).pinhole_rays()
        view = look(town, anywhere(stations, random), rays, random)
        write_view(view, out / f"frames/{seed}-{number}.jpg", out / "frames-truth")
    pairs = [[f"{seed}-{number}{side}" for side in "ab"] for number in range(PAIRS)]
    for pair in pairs:
        at = anywhere(stations, random)
        for name in pair:
            write_view(look(town, at, WINDOW, random), out / f"windows/{name}.jpg", out / "windows-truth")
    return pairs


def write_street(out, seed):
    for number, view in enumerate(photograph(seed, PHOTOGRAPHS)):
        write_view(view, out / f"streets/{seed}-{number}.jpg", out / "streets-truth")


def main(out):
    with ProcessPoolExecutor(initializer=cv2.setNumThreads, initargs=(1,)) as pool:
        towns = pool.map(partial(write_town, out), TOWNS)
        list(track(pool.map(partial(write_street, out), STREETS), "Streets", len(STREETS)))
        pairs = [pair for town in towns for pair in town]
    for kind in ("mask", "depth"):
        rows = (",".join(f"windows-truth/{name}-{kind}.png" for name in pair) for pair in pairs)
        (out / f"{kind}-pairs.csv").write_text("\n".join(["image,pair", *rows, ""]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
