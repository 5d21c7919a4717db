import json
import re
import shutil

import numpy as np
import pytest

from panoloc_core import Fix
from panoloc_core.evaluate.metrics import compare, misleads, summarize
from panoloc_core.fix import Tracked
from panoloc_core.geometry.geodesy import Datum
from panoloc_core.inputs.frame import Frame, Truth
from panoloc_core.outputs.result import Result

from support import panoloc, read_csv, write_csv


def test_the_demo_localizes_its_drive(demo):
    metrics = json.loads((demo / "metrics.json").read_text())
    assert metrics["within_m"]["10"] >= 0.95
    assert metrics["error_m"]["p50"] < 3
    assert metrics["heading_error_deg"]["p50"] < 5
    assert metrics["share_answered"] > 0.8
    assert metrics["fixes_in_95_circle"] >= 0.9
    assert metrics["wrong_fixes"] == metrics["off_map"]["fixes"] == 0


def test_metrics_of_known_errors(localizer):
    pose, frame = localizer.map.database.poses[0], Frame("a", np.zeros, None)
    truth = Truth(float(pose["latitude"]), float(pose["longitude"]), 355)

    def result(status, error_m, ranked):
        position = Datum(truth.latitude, truth.longitude).to_geodetic(error_m, 0)
        fix = Fix(status, *position, 5, 2, 3, 0.5, "p", None, None, 0, ranked)
        return Result(frame, fix, "", {"warp": 1, "verify": 2})

    results = [
        result("fix", 1.5, (0,)),
        result("fix", 30, (9, 0)),
        result("no_fix", 7, (9,)),
        Result(frame, None, "bad", {}),
    ]
    metrics = summarize([compare(localizer.map, one, truth) for one in results], results[1:3])
    assert metrics["within_m"] == {"1": 0, "2": 0.25, "5": 0.25, "10": 0.5, "25": 0.5}
    assert (metrics["recall_at"]["1"]["1"], metrics["recall_at"]["5"]["1"]) == (0.25, 0.5)
    assert (metrics["error_m"]["p50"], metrics["heading_error_deg"]["p50"]) == pytest.approx(
        (7, 10), abs=1e-3
    )
    assert (metrics["share_answered"], metrics["wrong_fixes"], metrics["fixes_in_95_circle"]) == (0.5, 1, 0.5)
    assert (metrics["unreadable"], metrics["off_map"]) == (1, {"views": 2, "fixes": 1})
    assert metrics["fix_poses"] == {"share": 0.5, "misleading": 1, "off_map": 1}
    assert metrics["time_ms"]["total"]["p50"] == 3


@pytest.mark.parametrize(
    ("error_m", "sigma_m", "as_fix", "as_tracked"),
    [(7.9, 0.5, False, False), (8.1, 2.1, True, True), (8.1, 2.2, False, False), (26, 9, True, False)],
)
def test_what_misleads(error_m, sigma_m, as_fix, as_tracked):
    pose, truth = (*Datum(47, 8).to_geodetic(error_m, 0), 0, sigma_m, 1, 0.99), Truth(47, 8)
    assert misleads(Fix("fix", *pose, "p", None, None, 0, (0,)), truth) == as_fix
    assert misleads(Tracked(*pose), truth) == as_tracked


def test_the_report_stands_alone_names_stay_text_and_truth_changes_no_fix(demo, tmp_path):
    name = "=1+<b>&.jpg"
    shutil.copy(demo / "town/drive/0001.jpg", tmp_path / name)
    truth = write_csv(tmp_path / "truth.csv", [{"image": name, "lat": 47.01, "lon": 8, "hfov": 90}])
    run = panoloc("eval", demo / "map", truth, "--out", tmp_path / "out")
    assert "1 of them over 25 m off" in run.stdout, run.stderr

    page = (tmp_path / "out/report.html").read_text()
    assert "=1+&lt;b&gt;&amp;.jpg" in page
    assert name not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert read_csv(tmp_path / "out/fixes.csv") == [read_csv(demo / "fixes.csv")[1] | {"image": f"./{name}"}]
