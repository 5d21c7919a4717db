import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from panoloc_core import Localizer
from panoloc_core.town.layout import Town

from support import ROOT, panoloc, read_csv, write_csv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def town():
    """The demo's town."""
    return Town.generate(3, 2)


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The folder that `panoloc demo` writes, with the real model."""
    if made := os.environ.get("PANOLOC_DEMO"):  # `make test` shares one with the ROS tests
        return Path(made)
    out = tmp_path_factory.mktemp("demo")
    run = panoloc("demo", "--out", out)
    assert run.returncode == 0, run.stderr
    return out


@pytest.fixture(scope="session")
def localizer(demo):
    return Localizer.open(demo / "map")


@pytest.fixture
def street(demo, tmp_path):
    """A folder of its own with eight panoramas along one street, and their positions.csv."""
    folder = tmp_path / "rue d'été"
    folder.mkdir()
    rows = read_csv(demo / "town/panoramas/positions.csv")[:8]
    for row in rows:
        shutil.copy(demo / "town/panoramas" / row["image"], folder)
    write_csv(folder / "positions.csv", rows)
    return folder


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PANOLOC_DATA", ROOT / "../shared/data"))
    if not folder.is_dir():
        pytest.skip("no real imagery: set PANOLOC_DATA to its folder")
    return folder
