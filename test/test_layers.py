"""Imports run only downward."""

import re

from support import ROOT

LAYERS = [
    "cli",
    "demo",
    "bench",
    "mapping",
    "train",
    "evaluate",
    "calibration",
    "localizer",
    "outputs",
    "tracking",
    "estimation",
]
LAYERS += ["features", "maps", "inputs", "town", "runtime", "nets", "geometry"]


def test_no_layer_imports_one_above_it_or_ros():
    for level, layer in enumerate(LAYERS):
        files = [*ROOT.glob(f"panoloc_core/{layer}/**/*.py"), *ROOT.glob(f"panoloc_core/{layer}.py")]
        assert files
        for file in files:
            imported = set(
                re.findall(r"^\s*(?:from|import) (?:panoloc_core\.)?(\w+)", file.read_text(), re.M)
            )
            assert not imported & {*LAYERS[:level], "rclpy", "panoloc_ros"}, file
