"""Writing a map's arrays, one panorama at a time."""

from pathlib import Path

import faiss
import numpy as np
from safetensors.numpy import save
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.features.head import Head
from panoloc_core.features.warp import shrink
from panoloc_core.geometry import grid
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.inputs.images import encode_jpeg
from panoloc_core.inputs.panoramas import Panorama
from panoloc_core.localize.retrieve import RIGHT_WITHIN_M, SAME_SPOT_M
from panoloc_core.mapping.extract import Extracted
from panoloc_core.maps import schema
from panoloc_core.maps.map import quantize
from panoloc_core.progress import track

THUMBNAIL_SIZE = (720, 120)


def pose_table(panoramas: list[Panorama], headings_deg: Array, derived: Array) -> Array:
    poses = np.zeros(len(panoramas), schema.POSE_FIELDS)
    poses["latitude"], poses["longitude"] = np.transpose([panorama.position for panorama in panoramas])
    poses["altitude_m"] = np.array([panorama.altitude_m for panorama in panoramas], float)
    poses["heading_deg"], poses["heading_derived"] = headings_deg, derived
    points = to_ecef(poses["latitude"], poses["longitude"])
    distances_m = KDTree(points).query(points, k=64)[0]
    poses["spacing_m"] = (
        np.where(distances_m > SAME_SPOT_M, distances_m, np.inf).min(axis=1).clip(max=RIGHT_WITHIN_M)
    )
    return poses


def write_arrays(folder: Path, items: list[Extracted], poses: Array, head: Head) -> None:
    index = faiss.IndexScalarQuantizer(
        head.reduce.matrix.shape[1], faiss.ScalarQuantizer.QT_8bit_uniform, faiss.METRIC_INNER_PRODUCT
    )
    index.train(np.repeat([[-1], [1]], index.d, axis=1).astype(np.float32))  # the range of a unit vector
    thumbnails = []
    shape = (len(items), grid.ROWS, grid.COLUMNS, head.whiten.matrix.shape[1])
    # Plain writes, not a writable memory map: on a full disk those raise an error instead of a signal.
    with (folder / schema.TOKENS).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|i1", "fortran_order": False, "shape": shape})
        for item in track(items, "Indexing", len(items)):
            tokens = head.whiten(item.tokens())
            file.write(quantize(tokens).tobytes())
            index.add(head.describe_windows(tokens))
            thumbnails.append(encode_jpeg(shrink(item.band().pixels, THUMBNAIL_SIZE), 55))
    with (folder / schema.INDEX).open("wb") as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
    np.save(folder / schema.POSES, poses)
    np.save(folder / schema.THUMBNAILS, np.frombuffer(b"".join(thumbnails), np.uint8))
    np.save(folder / schema.THUMBNAIL_ENDS, np.cumsum([len(jpeg) for jpeg in thumbnails], dtype="<i8"))
    arrays = head.to_arrays() | {"reduce.matrix": head.reduce.matrix.astype(np.float16)}
    (folder / schema.HEAD).write_bytes(save({name: np.ascontiguousarray(a) for name, a in arrays.items()}))
