import json
import shutil
from pathlib import Path

import faiss
import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from safetensors.numpy import save_file

from panoloc_core import Camera, Localizer, Moment, PanolocError, add_panoramas
from panoloc_core.maps import schema
from panoloc_core.maps.index import quantizer
from panoloc_core.maps.map import Map
from panoloc_core.maps.writer import check_target, write_map
from panoloc_core.town.dataset import drive_stations

from support import command, errors


@pytest.fixture
def copy(demo, tmp_path):
    yield Path(shutil.copytree(demo / "map", tmp_path / "map"))
    shutil.rmtree(tmp_path / "map")


def edit_manifest(path, **changes):
    manifest = path / "map.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


@pytest.mark.parametrize("name", [*schema.FILES, schema.LANDMARKS, schema.WINDOWS])
def test_one_changed_bit_or_a_missing_file_is_noticed(copy, name):
    (file,) = copy.glob(f"data-*/{name}")
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    with pytest.raises(PanolocError, match=f"damaged.*{name} does not match"):
        Map.open(copy)
    file.unlink()
    with pytest.raises(PanolocError, match=f"damaged.*{name} is missing"):
        Map.open(copy)


@pytest.mark.parametrize(
    "changes", [{"data": "../elsewhere"}, {"sha256": {}}, {"version": "one"}, {"version": 0}]
)
def test_a_damaged_manifest_is_refused_and_can_be_built_over(copy, changes):
    edit_manifest(copy, **changes)
    with pytest.raises(PanolocError, match="damaged"):
        Map.open(copy)
    check_target(copy)


def test_a_newer_map_is_neither_opened_nor_replaced(copy):
    edit_manifest(copy, version=schema.VERSION + 1, data={"anything": "new"})
    for action in (Map.open, check_target):
        with pytest.raises(PanolocError, match="upgrade panoloc"):
            action(copy)


@pytest.mark.parametrize("name", ["holiday.jpg", "map.json"])
def test_what_is_not_a_map_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"mine": 1}')
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(PanolocError, match="not a map"), write_map(target):
            pass
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, '{"mine": 1}')]


def test_one_build_at_a_time(copy):
    with write_map(copy), pytest.raises(PanolocError, match="another build"), write_map(copy):
        pass


@pytest.mark.parametrize("step", ["pathlib.Path.rename", "pathlib.Path.replace", "shutil.rmtree"])
def test_a_crash_while_publishing_leaves_a_whole_map(copy, monkeypatch, step):
    def crash(*_):
        raise OSError("no space left")

    old = Map.open(copy)
    (copy / "notes.txt").write_text("mine")
    with write_map(copy) as writer, monkeypatch.context() as patch:
        shutil.copytree(old.folder, writer.draft, dirs_exist_ok=True)
        patch.setattr(step, crash)
        with pytest.raises(OSError, match="no space"):
            writer.publish()
    survivor = Map.open(copy)
    with write_map(copy) as writer:
        shutil.copytree(survivor.folder, writer.draft, dirs_exist_ok=True)
        writer.publish()
    assert {entry.name for entry in copy.iterdir()} == {"map.json", "notes.txt", Map.open(copy).folder.name}
    assert old.thumbnail(3).any()  # a reader outlives the files that it opened


def test_a_panorama_takes_under_200_kb(localizer):
    growing = [file for file in localizer.map.folder.iterdir() if file.suffix in (".npy", ".faiss")]
    assert sum(file.stat().st_size for file in growing) / len(localizer.map.places) < 200_000


def test_a_map_of_format_1_still_localizes_from_its_candidates(demo, town, copy):
    """Its files are made from today's, by leaving out all that format 2 added."""
    new = Map.open(copy)
    with write_map(copy) as writer:
        for name in schema.FILES:
            shutil.copy(new.folder / name, writer.draft)
        np.save(
            writer.draft / "poses.npy", repack_fields(new.places.poses[[*new.places.poses.dtype.names[:6]]])
        )
        index = quantizer(new.places.index.codes.shape[-1])
        index.add_sa_codes(new.places.index.codes.reshape(-1, index.d))
        faiss.write_index(index, str(writer.draft / "windows.faiss"))
        head = {
            name: array for name, array in new.head.items() if name.startswith(("whiten", "vlad", "reduce"))
        }
        save_file(head, writer.draft / "head.safetensors")
        meta = new.meta.model_dump(
            exclude={
                "retrieving",
                "keypoints",
                "suspects",
                "scenery",
                "placing",
                "licences",
                "credits",
                "added",
            }
        )
        weights = {"agreement": 2, "lead": 3, "support": 1, "similarity": 1, "tokens": 0}
        meta["calibration"] = {"weights": weights, "bias": 5, "sigma_scale": 1, "heading_sigma_scale": 1}
        (writer.draft / "meta.json").write_text(json.dumps(meta))
        writer.publish()
    edit_manifest(copy, version=1)
    fix = Localizer.open(copy).localize(demo / "town/drive/0001.jpg", Camera.from_hfov(90), moment=Moment(0))
    assert (fix.status, fix.inliers) == ("fix", 0)
    assert errors(fix, drive_stations(town)[1])[0] < 5
    assert "Every checksum holds" in command("map", "check", copy)
    with pytest.raises(PanolocError, match="format 1"):
        add_panoramas(copy, demo / "town/panoramas")


def test_a_large_array_is_checked_for_its_length_on_opening_and_whole_on_request(copy, monkeypatch):
    monkeypatch.setattr("panoloc_core.maps.map._CHECKED_UP_TO", 1000)
    (file,) = copy.glob("data-*/tokens.npy")
    file.write_bytes(data := file.read_bytes()[:-1] + b"\x80")
    Map.open(copy)
    with pytest.raises(PanolocError, match=r"tokens.npy does not match"):
        command("map", "check", copy)
    file.write_bytes(data[:-1])
    with pytest.raises(PanolocError, match=r"damaged.*tokens.npy"):
        Map.open(copy)
