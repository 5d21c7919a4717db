"""The panoramas of a map that is being written: new ones in their checkpoints, old ones in the old map."""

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
from panoloc_core.maps.index import quantizer
from panoloc_core.maps.landmarks import Landmarks, quantize
from panoloc_core.maps.places import Places

_THUMBNAIL_SIZE = (576, 96)
_LABELS_SIZE = (grid.COLUMNS * grid.STORED_PX, grid.ROWS * grid.STORED_PX)


@dataclass(frozen=True)
class New:
    item: Extracted
    heads: Heads

    @property
    def key(self) -> object:
        return self.item.stash.key

    def tokens(self) -> Array:
        return self.heads.whiten(self.item.tokens())

    def keypoints(self) -> Keypoints:
        assert self.heads.keypoints
        return self.item.keypoints().projected(self.heads.keypoints)

    def stored(self, records: Array, read_scene: SceneReader) -> dict[str, Array]:
        """As `Places.stored` gives it back."""
        item, tokens = self.item, self.item.tokens()
        windows, scene = (
            self.heads.descriptor.describe_panorama(item.pooled()),
            read_scene(tokens, item.mask()),
        )
        mask, depth_m = (resized_labels(one, _LABELS_SIZE) for one in (scene.mask, scene.depth_m))
        return {
            schema.TOKENS: quantize(self.heads.whiten(tokens)),
            schema.LANDMARKS: records,
            schema.WINDOWS: quantizer(windows.shape[1]).sa_encode(windows),
            schema.LABELS: pack_labels(mask, depth_bins(depth_m)),
            schema.THUMBNAILS: np.frombuffer(
                encode_jpeg(shrink(item.band().pixels, _THUMBNAIL_SIZE), 55), "u1"
            ),
            **{f"{name}.npy": quantize(embeddings) for name, embeddings in scene.embeddings.items()},
        }


@dataclass(frozen=True)
class Old:
    places: Places
    panorama: int

    @property
    def key(self) -> object:
        return self.panorama

    def tokens(self) -> Array:
        return self.places.cylinder(self.panorama)

    def keypoints(self) -> Keypoints:
        found = Landmarks.facing(self.places.records(self.panorama))
        return Keypoints(found.angles_deg, found.descriptors)


Contents = Sequence[New | Old]
