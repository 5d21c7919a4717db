"""Writing a map's arrays, one panorama at a time."""

from pathlib import Path
from typing import Any, BinaryIO

import faiss
import numpy as np
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.features.masks import resized_labels
from panoloc_core.features.scene import SceneReader
from panoloc_core.features.warp import shrink
from panoloc_core.geometry import grid
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.labels import depth_bins, pack_labels
from panoloc_core.mapping.extract import Extracted
from panoloc_core.mapping.survey import Survey
from panoloc_core.maps import landmarks, schema
from panoloc_core.progress import track, track_parallel
from panoloc_core.train.fit import DESCRIPTOR_WIDTH

THUMBNAIL_SIZE = (576, 96)


def write_arrays(folder: Path, survey: Survey, poses: Array) -> None:
    items, heads = survey.items, survey.heads
    width = heads.descriptor.describe_panorama(items[0].pooled()).shape[1]
    index = faiss.IndexScalarQuantizer(
        width, faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
    )
    peak = min(1.0, (DESCRIPTOR_WIDTH / width) ** 0.5)  # a longer unit vector has smaller entries
    index.train(np.repeat([[-peak], [peak]], width, axis=1).astype(np.float32))
    thumbnails = []
    shape = (len(items), grid.ROWS, grid.COLUMNS, heads.whiten.matrix.shape[1])
    with (
        _array_file(folder / schema.TOKENS, np.dtype("i1"), shape) as tokens,
        _array_file(folder / schema.LANDMARKS, landmarks.RECORD, (len(items), landmarks.MOST)) as records,
    ):
        for number, item in track(enumerate(items), "Indexing", len(items)):
            tokens.write(landmarks.quantize(heads.whiten(item.tokens())).tobytes())
            records.write(survey.records(number).tobytes())
            index.add(heads.descriptor.describe_panorama(item.pooled()))
            thumbnails.append(encode_jpeg(shrink(item.band().pixels, THUMBNAIL_SIZE), 55))
    with (folder / schema.INDEX).open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
    np.save(folder / schema.POSES, poses)
    np.save(folder / schema.THUMBNAILS, np.frombuffer(b"".join(thumbnails), np.uint8))
    np.save(folder / schema.THUMBNAIL_ENDS, np.cumsum([len(jpeg) for jpeg in thumbnails], dtype="<i8"))
    arrays = heads.to_arrays()
    (folder / schema.HEAD).write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))


def write_scenes(folder: Path, items: list[Extracted], read_scene: SceneReader, threads: int) -> None:
    size = grid.COLUMNS * grid.STORED_PX, grid.ROWS * grid.STORED_PX

    def arrays(item: Extracted) -> dict[str, Array]:
        scene = read_scene(item.tokens(), item.mask())
        labels = pack_labels(
            resized_labels(scene.mask, size), depth_bins(resized_labels(scene.depth_m, size))
        )
        return {schema.LABELS: labels} | {
            f"{n}.npy": landmarks.quantize(e) for n, e in scene.embeddings.items()
        }

    made = track_parallel(arrays, items, "Encoding masks and depth", threads)
    for name in made[0]:
        np.save(folder / name, np.stack([one[name] for one in made]))


def _array_file(path: Path, kind: np.dtype[Any], shape: tuple[int, ...]) -> BinaryIO:
    """For plain writes: on a full disk those raise an error, where a memory map raises a signal."""
    file, header = (
        path.open("wb"),
        {"descr": np.lib.format.dtype_to_descr(kind), "fortran_order": False, "shape": shape},
    )
    np.lib.format.write_array_header_1_0(file, header)
    return file
