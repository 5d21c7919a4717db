"""The fixes of a recording as tracks: TUM for trajectory tools, GeoJSON for maps."""

import json
import math
from pathlib import Path

from panoloc_core.files import check_own, replacing
from panoloc_core.fix import Fix, Tracked
from panoloc_core.geometry.geodesy import Datum, to_ecef
from panoloc_core.geometry.rotations import vehicle_quaternion
from panoloc_core.inputs.frame import seconds

_STARTS = {".tum": "# panoloc track", ".geojson": '{"type": "FeatureCollection", "generator": "panoloc"'}
_BREAK_NS = 5 * 10**9  # no line is drawn across a longer time without a fix

TrackPoint = tuple[int, Fix | Tracked]  # with its stamp


def check_track_targets(table: Path) -> None:
    for suffix, start in _STARTS.items():
        check_own(table.with_suffix(suffix), start)


def write_tracks(table: Path, datum: Datum, fixes: list[TrackPoint]) -> None:
    """Write both beside the table of fixes."""
    fixes = sorted(fixes, key=lambda stamped: stamped[0])
    with replacing(table.with_suffix(".tum")) as scratch:
        scratch.write_text(_tum(datum, fixes))
    with replacing(table.with_suffix(".geojson")) as scratch:
        scratch.write_text(_geojson(fixes))


def _tum(datum: Datum, fixes: list[TrackPoint]) -> str:
    lines = {}  # a stamp may stand only once, so the surest of synchronized cameras takes it
    for time_ns, fix in sorted(fixes, key=lambda stamped: stamped[1].confidence):
        east_m, north_m = datum.to_enu(to_ecef(fix.latitude, fix.longitude))
        vehicle_heading_deg = fix.vehicle_heading_deg if isinstance(fix, Fix) else None
        _, _, z, w = vehicle_quaternion(
            fix.heading_deg if vehicle_heading_deg is None else vehicle_heading_deg
        )
        lines[time_ns] = f"{seconds(time_ns)} {east_m:.3f} {north_m:.3f} 0 0 0 {z:.6f} {w:.6f}\n"
    title = (
        f"{_STARTS['.tum']}: time x y z qx qy qz qw, east and north of {datum.latitude}, {datum.longitude}\n"
    )
    return title + "".join(lines[time_ns] for time_ns in sorted(lines))


def _geojson(fixes: list[TrackPoint]) -> str:
    def feature(kind: str, coordinates: object, **properties: object) -> dict[str, object]:
        return {
            "type": "Feature",
            "geometry": {"type": kind, "coordinates": coordinates},
            "properties": properties,
        }

    points, lines, last_ns = [], list[list[list[float]]](), -math.inf
    for time_ns, fix in fixes:
        point = [round(fix.longitude, 8), round(fix.latitude, 8)]
        if time_ns - last_ns > _BREAK_NS or abs(point[0] - lines[-1][-1][0]) > 180:
            lines.append([])
        lines[-1].append(point)
        last_ns = time_ns
        details = {"heading": fix.heading_deg, "sigma_m": fix.sigma_m, "confidence": fix.confidence}
        points.append(
            feature("Point", point, time=time_ns / 1e9, **{k: round(v, 3) for k, v in details.items()})
        )
    features = [feature("LineString", line) for line in lines if len(line) > 1] + points
    return json.dumps({"type": "FeatureCollection", "generator": "panoloc", "features": features})
