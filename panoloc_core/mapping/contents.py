"""The panoramas of a map that is being written: new ones in their checkpoints, old ones in the old map."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.features.head import Heads
from panoloc_core.features.keypoints import Keypoints
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.scene import SceneReader
from panoloc_core.features.warp import shrink
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.labels import depth_bins, pack_labels
from panoloc_core.mapping.extract import Extracted
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.index import quantizer
from panoloc_core.maps.landmarks import Landmarks, quantize

_THUMBNAIL_SIZE = (576, 96)
_LABELS_SIZE = (grid.COLUMNS * grid.STORED_PX, grid.ROWS * grid.STORED_PX)


@dataclass(frozen=True)
class New:
    item: Extracted
    heads: Heads

    @property
    def key(self) -> object:
        return self.item.stash.key, self.item.fixed and zlib.crc32(self.item.fixed.cells.tobytes())

    def tokens(self) -> Array:
        return self.heads.for_matching(self.item.tokens())

    def keypoints(self) -> Keypoints:
        assert self.heads.keypoints
        return self.item.keypoints().projected(self.heads.keypoints)

    def stored(self, records: Array, read_scene: SceneReader) -> dict[str, Array]:
        """As `PanoramaDatabase.stored` gives it back."""
        item, on_grids = self.item, {}
        for token_grid in item.grids():
            windows = self.heads.descriptor.describe_panorama(item.pooled(token_grid), token_grid)
            tokens = self.heads.for_matching(item.tokens(token_grid))
            on_grids[schema.on_grid(schema.WINDOWS, token_grid)] = quantizer(windows.shape[1]).sa_encode(
                windows
            )
            on_grids[schema.on_grid(schema.TOKENS, token_grid)] = quantize(tokens)
        scene = read_scene(item.tokens(), item.mask())
        mask, depth_m = (resized_labels(one, _LABELS_SIZE) for one in (scene.mask, scene.depth_m))
        return {
            **on_grids,
            schema.LANDMARKS: records,
            schema.LABELS: pack_labels(mask, depth_bins(depth_m)),
            schema.THUMBNAILS: np.frombuffer(
                encode_jpeg(shrink(item.band().pixels, _THUMBNAIL_SIZE), 55), "u1"
            ),
            **{f"{name}.npy": quantize(embeddings) for name, embeddings in scene.embeddings.items()},
        }


@dataclass(frozen=True)
class Old:
    database: PanoramaDatabase
    panorama: int

    @property
    def key(self) -> object:
        return self.panorama

    def tokens(self) -> Array:
        return self.database.wide.cylinder(self.panorama)

    def keypoints(self) -> Keypoints:
        found = Landmarks.facing(self.database.records(self.panorama))
        return Keypoints(found.angles_deg, found.descriptors)


Contents = Sequence[New | Old]
