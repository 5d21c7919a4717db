"""Named places, as polygons in GeoJSON (RFC 7946)."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.path import Path as Outline

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, about, explain

SUFFIXES = {".geojson", ".json"}
MAX_BYTES = 50_000_000
_NAME_KEYS = ("name", "place", "label", "title")

Polygon = list[Array]  # rings of longitude and latitude: the outline, then its holes


def read_polygons(path: Path) -> list[tuple[str, Polygon]]:
    """Points and lines are passed over. Several polygons may share a name."""
    with about(path):
        try:
            if path.stat().st_size > MAX_BYTES:
                raise PanolocError(f"a file of places may have at most {MAX_BYTES // 10**6} MB")
            document = json.loads(path.read_bytes())
            features = document["features"] if document["type"] == "FeatureCollection" else [document]
            found = [one for number, feature in enumerate(features, 1) for one in _polygons(number, feature)]
        except (OSError, ValueError) as error:
            raise PanolocError(f"cannot read it as GeoJSON: {explain(error)}") from error
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            raise PanolocError("not a GeoJSON Feature or FeatureCollection of polygons") from error
        if not found:
            raise PanolocError("it holds no feature with a Polygon or MultiPolygon")
    return found


def _polygons(number: int, feature: dict[str, Any]) -> list[tuple[str, Polygon]]:
    geometry = feature["geometry"] or {}
    if geometry.get("type") not in ("Polygon", "MultiPolygon"):
        return []
    properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
    name = next((str(properties[key]).strip() for key in _NAME_KEYS if properties.get(key) is not None), "")
    if not name:
        raise PanolocError(f"feature {number} has no 'name' among its properties")
    listed = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    polygons = [
        [np.array([point[:2] for point in ring], float) for ring in rings] for rings in listed if rings
    ]
    if any(len(ring) < 3 or not (np.abs(ring) <= (180, 90)).all() for rings in polygons for ring in rings):
        raise PanolocError(f"{name!r} is no ring of longitudes and latitudes; save the file in WGS 84")
    return [(name, rings) for rings in polygons]


def name_points(polygons: list[tuple[str, Polygon]], points: Array) -> list[str]:
    """For each longitude and latitude, the smallest polygon that holds it, or ""."""
    names = np.full(len(points), "", object)
    for name, (outline, *holes) in sorted(polygons, key=lambda one: -_area(one[1][0])):
        inside = Outline(outline).contains_points(points)
        for hole in holes:
            inside &= ~Outline(hole).contains_points(points)
        names[inside] = name
    return list(names)


def _area(ring: Array) -> float:
    x, y = (ring - ring[0]).T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
