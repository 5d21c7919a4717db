import numpy as np

from panoloc_core.arrays import unit
from panoloc_core.geometry.cubemap import through_cubemap
from panoloc_core.geometry.sphere import Extent


def test_each_direction_comes_back_from_the_faces_to_where_it_was():
    faces = []

    def colours(rgb):
        faces.append(rgb.shape)
        return rgb[::2, ::2].astype(np.float32) - 127.5

    found = through_cubemap((127.5 * (1 + Extent().rays(640, 320))).round().astype(np.uint8), colours)
    assert faces == [(192, 192, 3)] * 6
    assert (unit(found) * Extent().rays(*found.shape[1::-1])).sum(axis=-1).min() > np.cos(np.radians(1.5))
