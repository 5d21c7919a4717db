"""Maps of one street of the demo with the real `sfrs` and `gem`, for the core's and the launch tests."""

import shutil
import sys
from pathlib import Path
from unittest.mock import patch

from panoloc_core import BuildConfig, build_map

from support import copy_street

MODELS = {"sfrs": "default", "gem": "none"}  # and their segmenters


def build_cnn_maps(demo):
    shutil.rmtree(street := demo / "street", ignore_errors=True)
    copy_street(demo, street)
    with patch("panoloc_core.mapping.views.MIN_VIEWS", 24):
        for model in MODELS:
            build_map(street, demo / f"map-{model}", config=BuildConfig(model=model, segmenter=MODELS[model]))


if __name__ == "__main__":
    build_cnn_maps(Path(sys.argv[1]))
