"""One HTML page that needs no other file."""

import base64
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from panoloc_core import __version__
from panoloc_core.arrays import Array
from panoloc_core.evaluate import plots
from panoloc_core.evaluate.metrics import Outcome
from panoloc_core.evaluate.pictures import fit_height, window
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.localize.localizer import Result
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M
from panoloc_core.maps.map import Map

START = "<!doctype html><!-- panoloc report -->"
_PICTURE_HEIGHT = 180


@dataclass(frozen=True)
class _Case:
    result: Result
    outcome: Outcome | None
    pictures: list[tuple[str, str]]  # caption and data URL


def render_report(
    title: str,
    map_: Map,
    metrics: dict[str, Any],
    outcomes: list[Outcome],
    worst: list[Outcome],
    off_map_fixes: list[Result],
) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    return START + templates.get_template("report.html").render(
        title=title,
        version=__version__,
        meta=map_.meta,
        m=metrics,
        right_within_m=RIGHT_WITHIN_M,
        map_plot=_data_url("svg+xml", plots.plot_map(map_, outcomes)),
        error_plot=_data_url("svg+xml", plots.plot_errors(outcomes)),
        trust_plot=_data_url("svg+xml", plots.plot_trust(outcomes, metrics)),
        worst=[_case(map_, one.result, one) for one in worst],
        off_map=[_case(map_, result, None) for result in off_map_fixes],
    )


def _case(map_: Map, result: Result, outcome: Outcome | None) -> _Case:
    assert result.fix
    pictures: dict[str, Array] = {
        "Frame": fit_height(result.frame.load(), _PICTURE_HEIGHT),
        f"Matched: {result.fix.panorama}": window(
            map_, result.fix.ranked[0], result.fix.azimuth_deg, _PICTURE_HEIGHT
        ),
    }
    if outcome and (truth := outcome.truth).heading_deg is not None:
        distances_m = distance_m(map_.places.ecef_m, to_ecef(truth.latitude, truth.longitude))
        nearest = int(distances_m.argmin())
        azimuth_deg = truth.heading_deg - float(map_.places.poses["heading_deg"][nearest])
        caption = f"Nearest the truth ({distances_m[nearest]:.0f} m): {map_.meta.names[nearest]}"
        pictures[caption] = window(map_, nearest, azimuth_deg, _PICTURE_HEIGHT)
    return _Case(
        result, outcome, [(text, _data_url("jpeg", encode_jpeg(rgb, 80))) for text, rgb in pictures.items()]
    )


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
