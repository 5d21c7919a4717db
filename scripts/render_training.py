"""Render the synthetic towns on which the shipped models and the UNet comparison are trained and tested.

python scripts/render_training.py OUT
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from panoloc_core.geometry import grid
from panoloc_core.geometry.camera import Camera
from panoloc_core.geometry.rotations import enu_from_camera
from panoloc_core.progress import track
from panoloc_core.town.dataset import panorama_stations, render_panorama, write_view
from panoloc_core.town.layout import Town
from panoloc_core.town.render import DUSK, NOON, OVERCAST, render

TRAINING, TESTING = range(10, 18), (20, 21)  # seeds; the demo's towns are 3 and 4
FRAMES, PAIRS = 16, 300  # in each town
WINDOW = grid.WIDE.band(grid.WINDOW_COLUMNS).rays(80, 64)


def look(town, at, rays, random):
    """From near a station, at any height and on any day."""
    origin = (*np.add((at.east_m, at.north_m), random.uniform(-2, 2, 2)), random.uniform(1.5, 2.5))
    light = (NOON, OVERCAST, DUSK)[random.integers(3)]
    turn = enu_from_camera(at.heading_deg + random.normal(0, 4), random.normal(0, 2))
    return render(town, origin, rays @ turn.T, light, int(random.integers(4)))


def anywhere(stations, random):
    return replace(stations[random.integers(len(stations))], heading_deg=random.uniform(0, 360))


def main(out):
    pairs = []
    for seed in track([*TRAINING, *TESTING], "Towns", len(TRAINING) + len(TESTING)):
        town, random = Town.generate(seed, 1), np.random.default_rng(seed)
        stations, part = panorama_stations(town), "train" if seed in TRAINING else "test"
        for number, at in enumerate(stations):
            view = render_panorama(town, at, 512, *random.normal(0, 2, 2))
            write_view(view, out / f"panoramas-{part}/{seed}-{number}.jpg", out / f"panoramas-{part}-truth")
        for number in range(FRAMES):
            rays = Camera.from_hfov(random.uniform(60, 100)).resized(400, 300).pinhole_rays()
            view = look(town, anywhere(stations, random), rays, random)
            write_view(view, out / f"frames-{part}/{seed}-{number}.jpg", out / f"frames-{part}-truth")
        for number in range(PAIRS if seed in TRAINING else 0):
            at = anywhere(stations, random)
            pairs.append([f"{seed}-{number}{side}" for side in "ab"])
            for name in pairs[-1]:
                write_view(look(town, at, WINDOW, random), out / f"windows/{name}.jpg", out / "windows-truth")
    for kind in ("mask", "depth"):
        rows = (",".join(f"windows-truth/{name}-{kind}.png" for name in pair) for pair in pairs)
        (out / f"{kind}-pairs.csv").write_text("\n".join(["image,pair", *rows, ""]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
