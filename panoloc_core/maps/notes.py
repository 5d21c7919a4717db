"""What the build found wrong with a survey as a whole, in words. It is all read from the table of poses."""

from collections.abc import Iterator

import numpy as np

from panoloc_core.arrays import Array

_SAME_OFFSET_DEG = 5.0  # each district measures a sequence's offset anew
_SAME_LAG_S = 0.3
_DRIFTING_M = 0.5  # five times what surveys with right poses show
_MANY, _MANY_SHARE = 100, 0.25  # a few misplaced panoramas look like drift, and are named as suspects
_VAGUE_M = 5.0  # well over what a consumer's receiver has in the open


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
    for lag_s, members in _alike(poses["lag_s"], _SAME_LAG_S):
        notes.append(
            f"The positions of {which(members)} {'lag' if lag_s > 0 else 'lead'} the pictures by "
            f"{abs(lag_s):.1f} s: they were moved by {np.median(poses['lag_m'][members]):.0f} m"
        )
    drifting = poses["drift_m"] > _DRIFTING_M
    if len(members := np.flatnonzero(drifting)) >= min(_MANY, _MANY_SHARE * len(poses)):
        notes.append(
            f"The positions of {which(members)} drift against the pictures: "
            f"fixes there have a sigma of {np.median(poses['sigma_m'][members]):.1f} m or more"
        )
    if len(members := np.flatnonzero(~drifting & (poses["sigma_m"] > _VAGUE_M))):
        notes.append(
            f"The positions of {which(members)} are accurate only to "
            f"{np.median(poses['sigma_m'][members]):.1f} m: fixes there have at least that sigma"
        )
    return notes


def _alike(values: Array, within: float) -> Iterator[tuple[float, Array]]:
    """The values that are not 0, in groups: each one's median, and its members' numbers."""
    left = np.flatnonzero(values)
    while len(left):
        together = np.abs(values[left] - values[left[0]]) <= within
        yield float(np.median(values[left[together]])), left[together]
        left = left[~together]
