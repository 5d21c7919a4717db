"""Tell where a camera is from a map of geo-tagged 360° panoramas."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from panoloc_core.config import BuildConfig, Config
    from panoloc_core.errors import PanolocError
    from panoloc_core.fix import Fix
    from panoloc_core.geometry.camera import Camera
    from panoloc_core.geometry.mounting import Placement
    from panoloc_core.inputs.calibration import read_camera
    from panoloc_core.inputs.moment import Moment, Prior
    from panoloc_core.localizer import Localizer
    from panoloc_core.mapping.add import add_panoramas
    from panoloc_core.mapping.build import build_map
    from panoloc_core.tracking.continuous import ContinuousPose

__version__ = "0.3.0"
__all__ = [
    "BuildConfig",
    "Camera",
    "Config",
    "ContinuousPose",
    "Fix",
    "Localizer",
    "Moment",
    "PanolocError",
    "Placement",
    "Prior",
    "add_panoramas",
    "build_map",
    "read_camera",
]

_HOMES = {
    "BuildConfig": "config",
    "Camera": "geometry.camera",
    "Config": "config",
    "ContinuousPose": "tracking.continuous",
    "Fix": "fix",
    "Localizer": "localizer",
    "Moment": "inputs.moment",
    "Prior": "inputs.moment",
    "PanolocError": "errors",
    "Placement": "geometry.mounting",
    "add_panoramas": "mapping.add",
    "build_map": "mapping.build",
    "read_camera": "inputs.calibration",
}


def __getattr__(name: str) -> object:
    """Import on first use, which keeps `panoloc --help` quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
