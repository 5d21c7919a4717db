"""The place probabilities against the truth."""

from typing import Any

import numpy as np

from panoloc_core.evaluate.metrics import Outcome
from panoloc_core.maps.cells import NOWHERE, Cells
from panoloc_core.outputs.result import Result


def true_place(cells: Cells, outcome: Outcome) -> str:
    """That of the nearest panorama."""
    return [*cells.names, NOWHERE][int(cells.of_panorama[outcome.nearest])]


def summarize_places(cells: Cells, outcomes: list[Outcome], off_map: list[Result]) -> dict[str, Any] | None:
    cases = [(true_place(cells, one), one.result.fix.places) for one in outcomes if one.result.fix]
    if not cases or (cells.of_panorama < 0).all():
        return None

    def share_within(rank: int, with_nowhere: bool) -> float:
        ranked = ([n for n in found if n != NOWHERE or with_nowhere or n == true] for true, found in cases)
        return sum(true in names[:rank] for (true, _), names in zip(cases, ranked, strict=True)) / len(
            outcomes
        )

    said, right = np.array([(max(found.values()), next(iter(found)) == true) for true, found in cases]).T
    bands = np.minimum(said * 10, 9).astype(int)
    strangers = [one.fix.place == NOWHERE for one in off_map if one.fix]
    return {
        "count": len(cells.names),
        "first": share_within(1, True),
        "top_3": share_within(3, True),
        "first_of_places": share_within(1, False),
        "calibration_error": float(np.abs(np.bincount(bands, said - right)).sum() / len(cases)),
        "none_off_map": float(np.mean(strangers)) if strangers else None,
    }
