"""Python and the command, on small and large inputs that are made from the demo's town.

    python scripts/time_interfaces.py DEMO MAP

DEMO is the folder that `panoloc demo` wrote, and MAP a map of its town.
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from panoloc_core import Camera, Localizer
from panoloc_core.features.bands import read_band
from panoloc_core.geometry.sphere import Extent
from panoloc_core.inputs.panoramas import Panorama


def row(title, *calls):
    """Each call's median time."""
    medians = []
    for series in calls:
        times_s = []
        for call in series:
            began = time.perf_counter()
            call()
            times_s.append(time.perf_counter() - began)
        medians.append(f"{1000 * np.median(times_s):.0f}")
    print(f"| {title} | {' | '.join(medians)} |", flush=True)


def command(*arguments):
    words = [sys.executable, "-m", "panoloc_core", *map(str, arguments)]
    return partial(subprocess.run, words, check=True, capture_output=True)


def resized(paths, size, folder, suffix=".jpg"):
    """With a sensor's noise, which is what makes a large file slow to decode."""
    folder, random = Path(tempfile.mkdtemp(dir=folder)), np.random.default_rng(0)
    for path in paths:
        noise = random.integers(0, 6, (*size[::-1], 1), np.uint8)
        pixels = np.asarray(Image.open(path).resize(size)).clip(0, 250) + noise
        Image.fromarray(pixels).save(folder / f"{path.stem}{suffix}", quality=90, compress_level=1)
    return sorted(folder.iterdir())


def main(demo: Path, map_path: Path):
    localize = partial(Localizer.open(map_path).localize, camera=Camera.from_hfov(90))
    frames, panoramas = (sorted((demo / "town" / name).glob("*.jpg")) for name in ("drive", "panoramas"))
    with tempfile.TemporaryDirectory() as scratch:
        out = "--hfov", 90, "--out", Path(scratch, "fixes.csv")
        print("| A frame, ms | Python, an array | Python, a JPEG | The command, 21 files in all |")
        for size in ((640, 360), (1920, 1080), (3840, 2160)):
            files = resized(frames[::4], size, scratch)
            arrays = [partial(localize, np.asarray(Image.open(file))) for file in files]
            whole = [command("localize", map_path, *files, *out)]
            row("{}x{}".format(*size), arrays, [partial(localize, file) for file in files], whole)
        print("| Reading a panorama, ms | JPEG | PNG |")
        for width in (1024, 5760, 11_000):
            kinds = (resized(panoramas[:3], (width, width // 2), scratch, one) for one in (".jpg", ".png"))
            found = ([Panorama(f, "", (0, 0), None, 0, 0, 0, Extent(), "") for f in files] for files in kinds)
            row(width, *([partial(read_band, one) for one in kind] for kind in found))
        print("| The command | ms |")
        row("--help", [command("--help")] * 3)
        row("map info", [command("map", "info", map_path)] * 3)
        row("localize, one frame", [command("localize", map_path, frames[0], *out)] * 3)
        row("localize, the bag", [command("localize", map_path, demo / "town/drive-bag", *out[2:])])


if __name__ == "__main__":
    typer.run(main)
