import hashlib
import os
from pathlib import Path
from typing import ClassVar

import pytest
from hypothesis import settings

from panoloc_core import Localizer
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.town.layout import Town

from cnn_maps import MODELS, build_cnn_maps
from support import ROOT, copy_street, panoloc

if worker := os.environ.get("PYTEST_XDIST_WORKER"):  # a core each, or their thread pools fight
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {cores[int(worker.removeprefix("gw")) % len(cores)]})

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
    return copy_street(demo, tmp_path / "rue d'été")


class RememberingModel(OnnxModel):
    """Runs the real backbone once for each input, as most tests map the same street."""

    outputs: ClassVar = {}

    def __init__(self, path, threads):
        super().__init__(path, threads)
        self._name = path.name  # which holds a digest of the weights

    def __call__(self, **inputs):
        if not self._name.startswith("dinov2-"):
            return super().__call__(**inputs)
        key = (self._name, *((one.shape, hashlib.sha1(one.tobytes()).digest()) for one in inputs.values()))
        if key not in self.outputs:
            self.outputs[key] = super().__call__(**inputs)
        return self.outputs[key].copy()


@pytest.fixture
def few_views(monkeypatch):
    """Makes a build quick, for tests that do not look at its calibration."""
    monkeypatch.setattr("panoloc_core.mapping.views.MIN_VIEWS", 16)
    monkeypatch.setattr("panoloc_core.train.running.OnnxModel", RememberingModel)


@pytest.fixture(scope="session")
def cnn_maps(demo):
    if "PANOLOC_DEMO" not in os.environ:
        build_cnn_maps(demo)
    return {model: demo / f"map-{model}" for model in MODELS}


@pytest.fixture
def real_weights(monkeypatch):
    folder = Path(os.environ.get("PANOLOC_WEIGHTS", ROOT / "../shared/weights"))
    if not (folder / "aliked").is_dir():
        pytest.skip("no ALIKED weights: set PANOLOC_WEIGHTS to the folder that holds aliked/")
    monkeypatch.setenv("PANOLOC_WEIGHTS", str(folder))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PANOLOC_DATA", ROOT / "../shared/data"))
    if not folder.is_dir():
        pytest.skip("no real imagery: set PANOLOC_DATA to its folder")
    return folder
