import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from panoloc_core import Camera, Config, Localizer, PanolocError
from panoloc_core.estimation.retrieval import find_candidates
from panoloc_core.geometry.grid import NARROW, WIDE
from panoloc_core.town.dataset import Station, drive_stations, panorama_stations, render_frame

from support import errors

CAMERA = Camera.from_hfov(90)


@pytest.mark.parametrize("azimuth", [0, 47, 178, 182, 271])
def test_heading_all_round_a_panorama_and_over_its_seam(town, localizer, azimuth):
    panorama = panorama_stations(town)[16]
    at = Station(panorama.east_m, panorama.north_m, (panorama.heading_deg + azimuth) % 360)
    fix = localizer.localize(render_frame(town, at).rgb, CAMERA)
    error_m, error_deg = errors(fix, at)
    assert fix.panorama == "0016.jpg"
    assert error_m < 0.5
    assert error_deg < 1


@pytest.mark.parametrize(
    "camera",
    [
        Camera.from_hfov(55),
        Camera.from_hfov(130),
        Camera.from_hfov(90, 15, -12),
        Camera(320, 320, 150, 180, (640, 360)),
    ],
)
def test_any_lens_and_tilt_gives_the_pose_of_the_optical_axis(town, localizer, camera):
    at = panorama_stations(town)[30]
    error_m, error_deg = errors(localizer.localize(render_frame(town, at, camera).rgb, camera), at)
    assert error_m < 1
    assert error_deg < 2


def test_a_narrow_lens_gets_the_finer_grid_and_about_as_many_tokens(town, localizer):
    counts = {}
    for hfov_deg in (60, 90):
        camera = Camera.from_hfov(hfov_deg)
        found = localizer.retriever.retrieve(render_frame(town, drive_stations(town)[5], camera).rgb, camera)
        counts[found.grid] = found.tokens.any(axis=-1).sum()
    assert 0.75 * counts[WIDE] < counts[NARROW] < 1.25 * counts[WIDE]


def test_grey_frames_work(town, localizer):
    stations = drive_stations(town)[3::10]
    fixes = [
        localizer.localize(cv2.cvtColor(render_frame(town, at).rgb, cv2.COLOR_RGB2GRAY), CAMERA)
        for at in stations
    ]
    assert max(errors(fix, at)[0] for fix, at in zip(fixes, stations, strict=True)) < 10
    assert sum(fix.status == "fix" for fix in fixes) >= len(fixes) / 2


def test_files_arrays_and_pillow_images_agree(demo, localizer):
    path = demo / "town/drive/0001.jpg"
    with Image.open(path) as image:
        forms = [path, str(path), image, np.asarray(image), np.asarray(image.convert("RGBA"))]
        assert len({localizer.localize(form, CAMERA) for form in forms}) == 1


@pytest.mark.parametrize("levels", [(0, 1), (255, 256), (0, 256), (100, 110)])
def test_blank_and_noisy_frames_get_no_fix(localizer, levels):
    image = np.random.default_rng(0).integers(*levels, (360, 640, 3)).astype(np.uint8)
    assert localizer.localize(image, CAMERA).status == "no_fix"


def test_min_confidence_decides_the_status(demo, localizer):
    stranger = demo / "town/off-map/0003.jpg"
    assert localizer.localize(stranger, CAMERA).status == "no_fix"
    assert Localizer(localizer.map, Config(min_confidence=0)).localize(stranger, CAMERA).status == "fix"


@pytest.mark.parametrize(
    ("image", "camera", "message"),
    [
        (np.zeros((360, 640, 3), np.uint8), None, "field of view is unknown"),
        (np.zeros((360, 640, 3)), CAMERA, "float64"),
        (np.zeros((3, 360, 640), np.uint8), CAMERA, "grey, RGB or RGBA"),
        (np.zeros((4, 4), np.uint8), CAMERA, "at least 32"),
        ("absent.jpg", CAMERA, "absent.jpg"),
    ],
)
def test_bad_arguments(localizer, image, camera, message):
    with pytest.raises(PanolocError, match=message):
        localizer.localize(image, camera)


def test_localizing_needs_neither_the_build_extra_nor_the_network(demo, tmp_path):
    script = """
import os, sys
sys.modules.update(dict.fromkeys(["torch", "transformers", "huggingface_hub", "onnx", "scipy"]))
def no_network(event, _):
    assert event not in ("socket.connect", "socket.getaddrinfo")
sys.addaudithook(no_network)
from panoloc_core import Camera, Localizer
print(Localizer.open(sys.argv[1]).localize(sys.argv[2], Camera.from_hfov(90)).status)
print(os.environ["ORT_DISABLE_TELEMETRY"])
"""
    command = [sys.executable, "-c", script, demo / "map", demo / "town/drive/0001.jpg"]
    assert subprocess.check_output(command, text=True, env={"HOME": str(tmp_path)}).split() == ["fix", "1"]
    assert not list(tmp_path.iterdir())


def test_a_densely_mapped_square_still_offers_rivals():
    square = [(east, north, 0) for east in range(0, 20, 4) for north in range(0, 20, 4)]
    points = np.array([*square, *((100 * far, 0, 0) for far in range(1, 9))], float)

    ranked = np.arange(len(points)), np.zeros(len(points), int), -np.arange(len(points))
    layer = SimpleNamespace(index=SimpleNamespace(search=lambda *_: ranked))
    database = SimpleNamespace(ecef_m=points, layers={WIDE: layer})
    assert find_candidates(database, WIDE, None).panoramas.tolist() == [*range(14), *range(25, 33)]
