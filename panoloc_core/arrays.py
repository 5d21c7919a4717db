"""Array types, and the one operation that every layer needs."""

import sys
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def library(array: object) -> Any:
    """numpy or torch, whichever made the array. Code that asks is the same for training and for driving."""
    return sys.modules[type(array).__module__.partition(".")[0]]


def unit(vectors: Array) -> Array:
    """Scale along the last axis to length one. Zero vectors, which stand for "not seen", stay zero."""
    squares = library(vectors).einsum("...i,...i->...", vectors, vectors)
    scaled: Array = vectors / squares[..., None].clip(min=1e-18) ** 0.5
    return scaled
