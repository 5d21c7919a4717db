"""One HTML page that needs no other file."""

import base64
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from panoloc_core import __version__
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M, Retriever
from panoloc_core.evaluate import plots
from panoloc_core.evaluate.metrics import Outcome
from panoloc_core.evaluate.pictures import fit_height, over_labels, window, window_labels
from panoloc_core.evaluate.place_plots import plot_places
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.labels import MASK_COLOURS, Category, depth_bins
from panoloc_core.maps.map import Map
from panoloc_core.outputs.result import Result

START = "<!doctype html><!-- panoloc report -->"
_PICTURE_HEIGHT = 180


@dataclass(frozen=True)
class _Case:
    result: Result
    outcome: Outcome | None
    pictures: list[tuple[str, str, str]]  # caption, scores and data URL


def render(template: str, **values: Any) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    return START + templates.get_template(template).render(version=__version__, **values)


def render_report(
    title: str,
    map_: Map,
    metrics: dict[str, Any],
    outcomes: list[Outcome],
    worst: list[Outcome],
    off_map_fixes: list[Result],
    retriever: Retriever | None,
) -> str:
    """`retriever` makes the frames' masks and depth again, where the map has any."""
    return render(
        "report.html",
        title=title,
        meta=map_.meta,
        m=metrics,
        legend={one.name.lower(): MASK_COLOURS[one].tobytes().hex() for one in Category},
        right_within_m=RIGHT_WITHIN_M,
        map_plot=data_url("svg+xml", plots.plot_map(map_, outcomes)),
        error_plot=data_url("svg+xml", plots.plot_errors(outcomes)),
        trust_plot=data_url("svg+xml", plots.plot_trust(outcomes, metrics)),
        place_plots=[data_url("png", png) for png in plot_places(map_, outcomes)],
        worst=[_case(map_, retriever, one.result, one) for one in worst],
        off_map=[_case(map_, retriever, result, None) for result in off_map_fixes],
    )


def _case(map_: Map, retriever: Retriever | None, result: Result, outcome: Outcome | None) -> _Case:
    fix = result.fix
    assert fix
    rgb, frame = result.frame.load(), result.frame
    pictures = {"Frame": fit_height(rgb, _PICTURE_HEIGHT)}
    if retriever and frame.camera and (scene := retriever.retrieve(rgb, frame.camera).scene):
        pictures["Frame"] = over_labels(pictures["Frame"], scene.mask, depth_bins(scene.depth_m))
    windows = [("Matched", fix.ranked[0], fix.azimuth_deg)]
    if outcome and (truth := outcome.truth).heading_deg is not None:
        nearest = outcome.nearest
        apart_m = distance_m(map_.database.ecef_m[nearest], to_ecef(truth.latitude, truth.longitude))
        azimuth_deg = truth.heading_deg - float(map_.database.poses["heading_deg"][nearest])
        windows.append((f"Nearest the truth ({apart_m:.0f} m)", nearest, azimuth_deg))
    scores = {}
    for title, panorama, azimuth_deg in windows:
        picture = window(map_, panorama, azimuth_deg, _PICTURE_HEIGHT)
        credit = f" ({credit})" if (credit := map_.credit(panorama)) else ""
        pictures[caption := f"{title}: {map_.meta.names[panorama]}{credit}"] = (
            over_labels(picture, *window_labels(map_, panorama, azimuth_deg)) if retriever else picture
        )
        scores[caption] = "not among the candidates"
        if panorama in fix.ranked:
            rank = fix.ranked.index(panorama)
            scores[caption] = ", ".join(f"{name} {values[rank]:.3f}" for name, values in fix.scores.items())
    shown = [
        (text, scores.get(text, ""), data_url("jpeg", encode_jpeg(p, 80))) for text, p in pictures.items()
    ]
    return _Case(result, outcome, shown)


def data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
