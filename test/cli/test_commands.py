import json
import shutil
from xml.etree import ElementTree

import pytest
import torch

from panoloc_core import Camera, Config, __version__, build_map
from panoloc_core.config import load_config

from support import ROOT, command, copy_street, panoloc, read_csv, write_csv


def test_localize_matches_the_python_api_and_goes_on_past_a_bad_frame(demo, localizer, tmp_path):
    (frames := tmp_path / "frames").mkdir()
    shutil.copy(demo / "town/drive/0001.jpg", frames / "a.JPG")
    (frames / "b.jpg").write_text("broken")
    stranger = demo / "town/off-map/0003.jpg"
    run = panoloc(
        "localize", demo / "map", frames, stranger, "--hfov", 90, "--out", tmp_path / "new/fixes.csv"
    )
    assert "1 of 3 frames have a fix" in run.stdout
    assert "b.jpg: not an image" in run.stderr

    good, broken, off_map = read_csv(tmp_path / "new/fixes.csv")
    fix = localizer.localize(frames / "a.JPG", Camera.from_hfov(90))
    assert (float(good["latitude"]), float(good["longitude"])) == pytest.approx(
        (fix.latitude, fix.longitude), abs=1e-8
    )
    assert float(good["heading"]) == pytest.approx(fix.heading_deg, abs=0.01)
    assert (broken["status"], broken["latitude"]) == ("no_fix", "")
    assert off_map["status"] == "no_fix"
    assert off_map["latitude"]  # the best guess is there either way


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("localize {map} {frame} --out {new}", "--hfov or --camera-info"),
        ("localize {map} {frame} --hfov 90 --out {mine}", "left alone"),
        ("localize {map} absent.jpg --hfov 90 --out {new}", "absent.jpg: no such file"),
        ("localize {map} {frame} --hfov 90 --min-confidence 90 --out {new}", "min_confidence"),
        ("localize {folder} {frame} --hfov 90 --out {new}", "not a map"),
        ("eval {map} {mine} --out {new}", "no header"),
        ("map build {folder} --out {new}", "no images"),
        ("map build {folder} --out {folder}", "left alone"),
        ("demo --out {folder}", "left alone"),
    ],
)
def test_mistakes_get_one_line_and_cost_nothing(demo, tmp_path, arguments, message):
    (mine := tmp_path / "mine.csv").write_text("precious")
    paths = {
        "map": demo / "map",
        "frame": demo / "town/drive/0001.jpg",
        "new": tmp_path / "new",
        "mine": mine,
        "folder": tmp_path,
    }
    run = panoloc(*(word.format(**paths) for word in arguments.split()))
    assert run.returncode == 1
    (line,) = (line for line in run.stderr.splitlines() if not line.startswith("Runtime: "))
    assert line.startswith("error: ")
    assert message in line
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(mine, "precious")]


def test_bench_runs_every_method_on_the_same_frames(demo, tmp_path, few_views, monkeypatch):
    """The peer's ALIKED is untrained, so its poses say little."""
    untrained = pytest.importorskip("kornia.feature").ALIKED("aliked-t16").state_dict()
    torch.save(untrained, tmp_path / "aliked.pth")
    monkeypatch.setattr("panoloc_core.bench.run.aliked_file", lambda: tmp_path / "aliked.pth")
    built = build_map(street := copy_street(demo, tmp_path / "street", 4), tmp_path / "map")
    rows = [row | {"image": demo / "town" / row["image"]} for row in read_csv(demo / "town/drive.csv")]
    poses = read_csv(street / "positions.csv")

    def near(row):
        return any(
            all(abs(float(row[k]) - float(p[k])) < 4e-5 for k in ("latitude", "longitude")) for p in poses
        )

    frames = list(filter(near, rows))[:3]
    figures = json.loads(
        command("bench", tmp_path / "map", write_csv(tmp_path / "frames.csv", frames), "--json")
    )
    assert (figures["panoramas"], figures["frames"]) == (len(built.database), 3)
    assert figures["baseline_pnp"]["ms_per_panorama"] > figures["baseline"]["ms_per_panorama"]
    for method in ("panoloc", "panoloc_retrieval", "baseline"):
        assert figures[method]["within_25_m"] > 0.8
        assert figures[method]["median_heading_error_deg"] < 25
        assert figures[method]["ms_per_frame"] > 0


def test_the_shipped_settings_and_version_are_the_codes():
    assert load_config(ROOT / "config/panoloc.yaml") == Config()
    assert load_config(ROOT / "config/panoloc.yaml", threads=3, min_confidence=None) == Config(threads=3)
    assert ElementTree.parse(ROOT / "package.xml").findtext("version") == __version__
