"""How a map does when its queries are degraded, or their camera is not as reported.

python scripts/compare_conditions.py MAP QUERIES.csv
"""

import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import typer

from panoloc_core import Localizer
from panoloc_core.evaluate.metrics import compare, summarize
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.outputs.result import Result
from panoloc_core.progress import track


def dusk(rgb, random):
    return 255 * (rgb / 255) ** 1.6 * (0.25, 0.27, 0.36) + random.normal(0, 4, rgb.shape)


def motion_blur(rgb, random):
    """Over 2.5% of the width."""
    return cv2.blur(rgb, (round(rgb.shape[1] / 40), 1))


def rain(rgb, random):
    """Haze, streaks, and twelve drops on the lens."""
    height, width = rgb.shape[:2]
    streaks, drops = np.zeros((2, height, width), np.float32)
    for x, y in random.integers((width, height), size=(500, 2)).tolist():
        cv2.line(streaks, (x, y), (x + height // 80, y + height // 16), 0.35)
    for x, y in random.integers((width, height), size=(12, 2)).tolist():
        cv2.circle(drops, (x, y), height // 12, 1, -1)
    streaks, drops = cv2.GaussianBlur(streaks, (3, 3), 0)[..., None], cv2.blur(drops, (9, 9))[..., None]
    wet = (0.7 * rgb + 45) * (1 - streaks) + 230 * streaks
    return wet * (1 - drops) + cv2.GaussianBlur(wet, (0, 0), height / 40) * drops


def glare(rgb, random):
    y, x = np.indices(rgb.shape[:2]) / rgb.shape[1]
    away = np.hypot(x - random.uniform(0.2, 0.8), y - random.uniform(0.1, 0.3))
    return rgb + 30 + 330 * np.exp(-((away[..., None] / 0.22) ** 2)) * (1, 0.95, 0.8)


def blocked(rgb, random):
    height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
    y, x = random.integers((height, width))
    (rgb := rgb.copy())[y : y + height, x : x + width] = random.integers(20, 90)
    return rgb


def pitched(camera, random):
    return replace(camera, pitch_deg=camera.pitch_deg + float(random.choice([-10, 10])))


def misjudged(camera, random, width):
    hfov_deg = 2 * math.degrees(math.atan(width / 2 / camera.fx))
    return type(camera).from_hfov(round(hfov_deg * random.choice([0.9, 1.1]), 2))


PIXELS = {
    "dusk": dusk,
    "motion blur": motion_blur,
    "rain": rain,
    "glare": glare,
    "a quarter blocked": blocked,
}
CONDITIONS = [*PIXELS, "pitch 10° off", "field of view 10% off"]


def degraded(frame, condition, number):
    rgb, camera, random = frame.load(), frame.camera, np.random.default_rng(number)
    if condition in PIXELS:
        return PIXELS[condition](rgb, random).clip(0, 255).astype(np.uint8), camera
    if condition.startswith("pitch"):
        return rgb, pitched(camera, random)
    return rgb, misjudged(camera.resized(*rgb.shape[1::-1]), random, rgb.shape[1])


def main(map_path: Path, queries: Path):
    localizer = Localizer.open(map_path)
    frames, truth_of = FrameReader(CameraOptions()).with_truth(queries)
    print("| Condition | Within 10 m | Fixes | Over 25 m off |")
    for condition in CONDITIONS:
        outcomes = []
        for number, frame in enumerate(track(frames, condition, frames.total)):
            fix = localizer.localize(*degraded(frame, condition, number))
            outcomes.append(compare(localizer.map, Result(frame, fix, "", {}), truth_of(number, frame)))
        found = summarize(outcomes, [])
        print(f"| {condition} | {found['within_m']['10']:.3f} | {found['fixes']} | {found['wrong_fixes']} |")


if __name__ == "__main__":
    typer.run(main)
