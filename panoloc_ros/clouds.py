"""Arrays as `Image`, and as `PointCloud2`, the standard message that describes its own layout."""

import numpy as np
from sensor_msgs.msg import Image, PointCloud2, PointField
from std_msgs.msg import Header

from panoloc_core.arrays import Array

_DATATYPES = {
    "|u1": PointField.UINT8,
    "<i4": PointField.INT32,
    "<u4": PointField.UINT32,
    "<f4": PointField.FLOAT32,
    "<f8": PointField.FLOAT64,
}
_FORMATS = {datatype: name for name, datatype in _DATATYPES.items()}


def to_image(header: Header, pixels: Array, encoding: str) -> Image:
    height, width = pixels.shape[:2]
    image = Image(header=header, height=height, width=width, encoding=encoding, step=pixels[0].nbytes)
    image.data.frombytes(pixels.tobytes())
    return image


def to_cloud(header: Header, **columns: Array) -> PointCloud2:
    """A point for each row. A column of arrays becomes a field with that many values."""
    flat = {name: values.reshape(len(values), -1) for name, values in columns.items()}
    layout = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in flat.items()])
    points = np.zeros(len(next(iter(flat.values()))), layout)
    cloud = PointCloud2(
        header=header,
        height=1,
        width=len(points),
        point_step=layout.itemsize,
        row_step=points.nbytes,
        is_dense=bool(np.isfinite(columns.get("x", 0)).all()),
    )
    assert layout.fields
    for name, values in flat.items():
        points[name] = values
        datatype, offset = _DATATYPES[values.dtype.str], layout.fields[name][1]
        cloud.fields.append(PointField(name=name, offset=offset, datatype=datatype, count=values.shape[1]))
    cloud.data.frombytes(points.tobytes())  # assigning would check every byte
    return cloud


def from_cloud(cloud: PointCloud2) -> dict[str, Array]:
    """Each field as a (points, count) array."""
    rows = np.frombuffer(cloud.data, np.uint8).reshape(cloud.width, cloud.point_step)
    columns = {}
    for field in cloud.fields:
        kind = np.dtype(_FORMATS[field.datatype])
        columns[field.name] = (
            rows[:, field.offset : field.offset + field.count * kind.itemsize].copy().view(kind)
        )
    return columns
