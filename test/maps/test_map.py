import json
import os
import shutil
from pathlib import Path

import pytest

from panoloc_core import Camera, Localizer, PanolocError, add_panoramas
from panoloc_core.files import sha256
from panoloc_core.maps import integrity, schema
from panoloc_core.maps.map import Map
from panoloc_core.maps.rows import write_rows
from panoloc_core.maps.writer import check_target, write_map

from support import command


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


def test_a_panorama_takes_under_400_kb(localizer):
    growing = [file for file in localizer.map.folder.iterdir() if file.suffix in (".npy", ".faiss")]
    assert sum(file.stat().st_size for file in growing) / len(localizer.map.database) < 400_000


def test_a_map_of_format_1_is_refused_with_the_upgrade_step_and_may_be_built_over(demo, copy):
    edit_manifest(copy, version=1)
    for use in (Map.open, lambda path: add_panoramas(path, demo / "town/panoramas")):
        with pytest.raises(PanolocError, match=r"format version 1.*build it again"):
            use(copy)
    check_target(copy)


@pytest.fixture
def large(copy, monkeypatch, tmp_path):
    """A map whose arrays count as too large to read on opening."""
    monkeypatch.setattr("panoloc_core.maps.integrity._CHECKED_UP_TO", 1000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    old = Map.open(copy)
    with write_map(copy) as writer:
        shutil.copytree(old.folder, writer.draft, dirs_exist_ok=True)
        write_rows(writer.draft, old.database.poses, map(old.database.stored, range(len(old.database))))
        writer.publish()
    return copy


def zero_all_but_the_header(path, name):
    (file,) = path.glob(f"data-*/{name}")
    file.write_bytes(file.read_bytes()[:4096].ljust(file.stat().st_size, b"\0"))


@pytest.mark.parametrize(
    "name", [schema.TOKENS, schema.WINDOWS, schema.LANDMARKS, schema.THUMBNAILS, "semantic.npy"]
)
def test_a_hole_in_a_large_array_is_found_when_it_is_read(large, name):
    (file,) = large.glob(f"data-*/{name}")
    size = file.stat().st_size
    os.truncate(file, size // 2)
    with pytest.raises(PanolocError, match=f"damaged.*{name}"):
        Map.open(large)
    os.truncate(file, size)  # the rest is now zeros
    database = Map.open(large).database
    database.stored(0)
    with pytest.raises(PanolocError, match=f"damaged.*part of.*{name}"):
        database.stored(len(database) - 1)
    with pytest.raises(PanolocError, match=f"{name} does not match"):
        command("map", "check", large)


@pytest.mark.parametrize("name", [schema.TOKENS, schema.WINDOWS, schema.LANDMARKS])
def test_a_frame_that_needs_a_damaged_part_gets_no_fix(demo, large, name):
    zero_all_but_the_header(large, name)
    with pytest.raises(PanolocError, match=f"damaged.*{name}"):
        Localizer.open(large).localize(demo / "town/drive/0003.jpg", Camera.from_hfov(90))


def test_a_large_map_without_checksums_of_rows_is_read_whole_once(large, monkeypatch):
    listed = json.loads((large / "map.json").read_text())["sha256"]
    edit_manifest(
        large, version=2, sha256={name: listed[name] for name in listed.keys() - {schema.CHECKSUMS}}
    )
    next(large.glob(f"data-*/{schema.CHECKSUMS}")).unlink()
    Map.open(large)
    read = []
    monkeypatch.setattr(integrity, "sha256", lambda file: read.append(file.name) or sha256(file))
    Map.open(large)
    assert schema.META in read
    assert schema.TOKENS not in read
    zero_all_but_the_header(large, schema.TOKENS)
    with pytest.raises(PanolocError, match=r"tokens.npy does not match"):
        Map.open(large)
