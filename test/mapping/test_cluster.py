import sys

from panoloc_core import BuildConfig, build_map
from panoloc_core.maps.map import Map

from support import ROOT, on_loopback


def test_ray_workers_build_the_same_map_though_one_is_killed(street, tmp_path, few_views):
    (street / "0007.jpg").write_bytes((street / "0007.jpg").read_bytes()[:20_000])
    alone = build_map(street, tmp_path / "alone", config=BuildConfig(keypoints="sift", device="cpu"))
    run = on_loopback(sys.executable, ROOT / "test/mapping/ray_build.py", street, tmp_path / "spread")
    assert run.returncode == 0, run.stderr
    assert "killed a worker" in run.stdout
    spread = Map.open(tmp_path / "spread")
    assert list(spread.meta.skipped) == ["0007.jpg"]
    assert spread.fingerprint == alone.fingerprint
