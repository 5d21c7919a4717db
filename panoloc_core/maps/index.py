"""Searching the descriptors of a map's windows.

A small map is searched exactly. In a large one, a product quantizer's codes of every fourth window make a
short list of panoramas, and only their windows are read and compared exactly.
"""

from functools import cached_property
from pathlib import Path

import faiss
import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.geometry.grid import WINDOWS, Grid
from panoloc_core.maps import schema
from panoloc_core.maps.integrity import Rows
from panoloc_core.progress import track

EXACT_UP_TO = 3000  # panoramas; from here on the short list is faster
DESCRIPTOR_WIDTH = 512
_MOST_PARTS = 256  # of a descriptor, with four bits each; more could overflow FAISS's 16-bit sums
_BLOCK = 2000


def quantizer(width: int) -> faiss.IndexScalarQuantizer:
    """An empty index, with a byte for each entry of a descriptor."""
    index = faiss.IndexScalarQuantizer(
        width, faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
    )
    peak = min(1.0, (DESCRIPTOR_WIDTH / width) ** 0.5)  # a longer unit vector has smaller entries
    index.train(np.repeat([[-peak], [peak]], width, axis=1).astype(np.float32))
    return index


def write_short_list(folder: Path, grid: Grid) -> None:
    codes = np.load(folder / schema.on_grid(schema.WINDOWS, grid), mmap_mode="r")
    if len(codes) <= EXACT_UP_TO:
        return
    step, width = 4 if codes.shape[1] == WINDOWS else 1, codes.shape[2]  # sliding windows overlap
    parts = max(count for count in range(1, _MOST_PARTS + 1) if width % count == 0)
    index, decode = (
        faiss.IndexPQFastScan(width, parts, 4, faiss.METRIC_INNER_PRODUCT),
        quantizer(width).sa_decode,
    )
    sample = np.linspace(0, len(codes) - 1, EXACT_UP_TO).astype(int)
    index.train(decode(codes[sample, sample % codes.shape[1]]))
    for first in track(blocks := range(0, len(codes), _BLOCK), "Compressing the index", len(blocks)):
        index.add(decode(np.ascontiguousarray(codes[first : first + _BLOCK, ::step]).reshape(-1, width)))
    with (folder / schema.on_grid(schema.SHORT_LIST, grid)).open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]


class WindowIndex:
    def __init__(self, folder: Path, grid: Grid) -> None:
        self.codes = Rows(folder / schema.on_grid(schema.WINDOWS, grid))
        _, self.windows, self._width = self.codes.shape
        self._quantizer = quantizer(self._width)
        file = folder / schema.on_grid(schema.SHORT_LIST, grid)
        self._short_list_bytes = np.memmap(file, mode="r") if file.exists() else None

    @cached_property
    def short_list(self) -> faiss.Index | None:
        """Loaded by the first search, so that a grid which no camera uses takes no memory."""
        if self._short_list_bytes is None:
            return None
        return faiss.deserialize_index(np.asarray(self._short_list_bytes))

    def search(self, descriptor: Array, count: int) -> tuple[Array, Array, Array]:
        """Panorama, window and similarity of the best `count` windows, best first."""
        if self.short_list is None:
            listed, index = np.arange(len(self.codes)), self._whole
        else:
            total = self.short_list.ntotal
            listed = np.unique(
                self.short_list.search(descriptor[None], min(count // 2, total))[1]
                // (total // len(self.codes))
            )
            index = self._exact(self.codes[listed])
        similarities, ids = index.search(descriptor[None], min(count, index.ntotal))
        return listed[ids[0] // self.windows], ids[0] % self.windows, similarities[0]

    def descriptors(self, ids: Array) -> Array:
        """An id is `windows` times the panorama, plus the window."""
        return np.asarray(self._quantizer.sa_decode(self.codes[np.divmod(ids, self.windows)]))

    @cached_property
    def _whole(self) -> faiss.Index:
        return self._exact(self.codes[:])

    def _exact(self, codes: Array) -> faiss.Index:
        index = quantizer(self._width)
        index.add_sa_codes(codes.reshape(-1, self._width))
        return index
