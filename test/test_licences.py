"""A company may use all that is in the repository, the wheel and a default map."""

import subprocess
import sys
from email import message_from_string
from pathlib import Path
from shutil import copytree, ignore_patterns
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from panoloc_core.nets.trained import SHIPPED, read_card

from support import command

ROOT = Path(__file__).parents[1]
FREE = "Apache-2.0"
OWN_PICTURES = {"docs/town.jpg"}  # rendered by the demo


def not_known_to_be_free(root, names):
    """Those files that are not text, and neither our own pictures nor models whose cards say so."""

    def is_free(path):
        return card.licence == FREE if (card := read_card(path)) else b"\0" not in path.read_bytes()

    return [
        name
        for name in names
        if (root / name).is_file() and not (name in OWN_PICTURES or is_free(root / name))
    ]


def test_the_repository_is_free():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    assert "models/segmenter.safetensors" in names
    assert not_known_to_be_free(ROOT, names) == []
    assert [one.text for one in ElementTree.parse(ROOT / "package.xml").findall("license")] == [FREE]
    assert (ROOT / "LICENSE").read_text().split()[:4] == ["Apache", "License", "Version", "2.0,"]


def test_the_wheel_is_free_and_holds_the_models(tmp_path):
    source, unpacked = tmp_path / "source", tmp_path / "unpacked"
    source.mkdir()
    for path in ROOT.iterdir():  # building leaves files beside its source
        if path.name in ("panoloc_core", "panoloc_ros", "resource"):
            copytree(path, source / path.name, ignore=ignore_patterns("__pycache__"))
        elif path.is_file():
            (source / path.name).write_bytes(path.read_bytes())
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(unpacked)
        assert not_known_to_be_free(unpacked, wheel.namelist()) == []
    assert {path.name for path in unpacked.glob("panoloc_core/models/*")} == {
        p.name for p in SHIPPED.iterdir()
    }
    metadata = next(unpacked.glob("*.dist-info/METADATA")).read_text(encoding="utf-8")
    assert message_from_string(metadata)["License"] == FREE


def test_the_shipped_models_are_small_and_documented():
    models = list(SHIPPED.glob("*.safetensors"))
    assert all(f"`{path.name}`" in (SHIPPED / "README.md").read_text() for path in models)
    assert 0 < sum(path.stat().st_size for path in models) < 15e6


def test_a_default_map_is_free(demo):
    said = command("map", "info", demo / "map").splitlines()
    assert [line for line in said if "Licence of" in line] == [
        f"Licence of segmenter, semantic, depth: {FREE}"
    ]
