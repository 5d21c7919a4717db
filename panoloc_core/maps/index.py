"""Searching the descriptors of a map's windows.

A small map is searched exactly. In a large one, the signs of every other window's descriptor make a short
list of panoramas, and only their windows are read and compared exactly.
"""

from functools import cached_property
from pathlib import Path

import faiss
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry import grid
from panoloc_core.maps import schema

EXACT_UP_TO = 3000  # panoramas; from here on the short list is faster
DESCRIPTOR_WIDTH = 512
_BLOCK = 1000


def quantizer(width: int) -> faiss.IndexScalarQuantizer:
    """An empty index, with a byte for each entry of a descriptor."""
    index = faiss.IndexScalarQuantizer(
        width, faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
    )
    peak = min(1.0, (DESCRIPTOR_WIDTH / width) ** 0.5)  # a longer unit vector has smaller entries
    index.train(np.repeat([[-peak], [peak]], width, axis=1).astype(np.float32))
    return index


def write_signs(folder: Path) -> None:
    codes = np.load(folder / schema.WINDOWS, mmap_mode="r")
    if len(codes) <= EXACT_UP_TO:
        return
    step = 2 if codes.shape[1] == grid.WINDOWS else 1  # sliding windows overlap by four fifths
    index = faiss.IndexBinaryFlat(-(-codes.shape[2] // 8) * 8)
    for first in range(0, len(codes), _BLOCK):
        index.add(_signs(codes[first : first + _BLOCK, ::step]))
    with (folder / schema.SIGNS).open("wb") as file:
        faiss.write_index_binary(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]


def _signs(codes: Array) -> Array:
    return np.packbits(codes.reshape(-1, codes.shape[-1]) > 127, axis=1)


class WindowIndex:
    def __init__(self, folder: Path, panoramas: int) -> None:
        if (folder / schema.WINDOWS).exists():
            self.codes = np.asarray(np.load(folder / schema.WINDOWS, mmap_mode="r"))
        else:
            first = faiss.read_index(str(folder / schema.FIRST_WINDOWS))
            self.codes = faiss.vector_to_array(first.codes).reshape(panoramas, -1, first.d)  # type: ignore[attr-defined]
        _, self.windows, self._width = self.codes.shape
        self._quantizer, self.signs = quantizer(self._width), None
        if (folder / schema.SIGNS).exists():
            self.signs = faiss.read_index_binary(str(folder / schema.SIGNS), faiss.IO_FLAG_MMAP_IFC)

    def search(self, descriptor: Array, count: int) -> tuple[Array, Array, Array]:
        """Panorama, window and similarity of the best `count` windows, best first."""
        if self.signs is None:
            listed, index = np.arange(len(self.codes)), self._whole
        else:
            signs, total = _signs(self._quantizer.sa_encode(descriptor[None])), self.signs.ntotal
            listed = np.unique(self.signs.search(signs, min(count, total))[1] // (total // len(self.codes)))
            index = self._exact(self.codes[listed])
        similarities, ids = index.search(descriptor[None], min(count, index.ntotal))
        return listed[ids[0] // self.windows], ids[0] % self.windows, similarities[0]

    def descriptors(self, ids: Array) -> Array:
        """An id is `windows` times the panorama, plus the window."""
        return np.asarray(self._quantizer.sa_decode(self.codes.reshape(-1, self._width)[ids]))

    @cached_property
    def _whole(self) -> faiss.Index:
        return self._exact(self.codes)

    def _exact(self, codes: Array) -> faiss.Index:
        index = quantizer(self._width)
        index.add_sa_codes(codes.reshape(-1, self._width))
        return index
