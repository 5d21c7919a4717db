"""The whole product on the synthetic town."""

from pathlib import Path
from typing import Any

from panoloc_core.evaluate.run import evaluate
from panoloc_core.files import claim_folder
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.localizer import Localizer
from panoloc_core.mapping.build import build_map
from panoloc_core.town.dataset import write_dataset

_MARKER = ".panoloc-demo"


def run_demo(out: Path) -> dict[str, Any]:
    """Render the town into `out`, build its map and evaluate the drive."""
    claim_folder(out, _MARKER)
    town = out / "town"
    write_dataset(town)
    localizer = Localizer(build_map(town / "panoramas", out / "map"))
    return evaluate(localizer, FrameReader(CameraOptions()), town / "drive.csv", town / "off-map.csv", out)
