"""What the build found wrong with a survey as a whole, in words. It is all read from the table of poses."""

from collections.abc import Iterator

import numpy as np

from panoloc_core.arrays import Array

_SAME_OFFSET_DEG = 5.0  # each district measures a sequence's offset anew


def survey_notes(poses: Array, names: list[str]) -> list[str]:
    """A sentence for each fault, with what was done about it."""

    def which(members: Array) -> str:
        return f"{len(members)} panoramas ({names[members[0]]} to {names[members[-1]]})"

    notes = []
    for offset_deg, members in _alike(poses["heading_offset_deg"], _SAME_OFFSET_DEG):
        notes.append(
            f"The headings of {which(members)} share an offset, as when a camera sits askew: "
            f"{offset_deg:+.0f}° was added to them"
        )
    if len(members := np.flatnonzero(poses["masked_share"])):
        notes.append(
            f"Something stays fixed in the camera of {which(members)}, such as the vehicle's roof: "
            f"it is masked, and takes {poses['masked_share'][members].mean():.0%} of their bands"
        )
    return notes


def _alike(values: Array, within: float) -> Iterator[tuple[float, Array]]:
    """The values that are not 0, in groups: each one's median, and its members' numbers."""
    left = np.flatnonzero(values)
    while len(left):
        together = np.abs(values[left] - values[left[0]]) <= within
        yield float(np.median(values[left[together]])), left[together]
        left = left[~together]
