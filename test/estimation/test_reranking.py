"""Which candidates the tokens score, on the demo's map."""

from dataclasses import replace

import numpy as np
import pytest

from panoloc_core import Camera
from panoloc_core.estimation.areas import SearchArea
from panoloc_core.estimation.reranking import token_agreement
from panoloc_core.estimation.retrieval import CANDIDATES, Candidates
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.town.dataset import DATUM, panorama_stations, render_frame


@pytest.fixture(scope="module")
def frame(town, localizer):
    """Its retrieval, and where it was taken."""
    here = replace(panorama_stations(town)[16], heading_deg=75)
    retrieval = localizer.retriever.retrieve(render_frame(town, here).rgb, Camera.from_hfov(90))
    return retrieval, to_ecef(*DATUM.to_geodetic(here.east_m, here.north_m))


def with_the_right_place_last(database, retrieval, true_m):
    found = retrieval.candidates
    order = np.argsort(-distance_m(database.ecef_m[found.panoramas], true_m))
    windows = found.windows[order]
    windows[:CANDIDATES] = np.arange(CANDIDATES) * 7 % database.wide.windows
    return replace(
        retrieval, candidates=Candidates(found.panoramas[order], windows, found.similarities[order])
    )


def test_a_frame_that_matches_well_leaves_its_spare_candidates_alone(localizer, frame):
    retrieval, _ = frame
    assert len(retrieval.candidates) > CANDIDATES
    assert token_agreement(localizer.map.database, retrieval).own == CANDIDATES


def test_a_place_that_the_descriptor_ranks_low_is_found_among_the_spare_candidates(localizer, frame):
    database, true_m = localizer.map.database, frame[1]
    scored = token_agreement(database, retrieval := with_the_right_place_last(database, *frame))
    assert scored.own == len(retrieval.candidates)
    assert distance_m(scored.ecef_m[scored.scores.argmax()], true_m) < 10

    without_spares = token_agreement(
        database, replace(retrieval, candidates=retrieval.candidates[:CANDIDATES])
    )
    assert scored.scores[:CANDIDATES] == pytest.approx(without_spares.scores)


def test_an_area_may_add_a_spare_candidate_that_was_not_scored(localizer, frame):
    database, (retrieval, _) = localizer.map.database, frame
    spare = retrieval.candidates.panoramas[-1]
    scored = token_agreement(database, retrieval, [SearchArea(database.ecef_m[spare], radius_m=1)])
    assert scored.panoramas[scored.own :].tolist() == [spare]
