"""Panoramas and their tables as users have them."""

import shutil

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from panoloc_core.features.bands import read_band
from panoloc_core.inputs.images import read_rgb
from panoloc_core.inputs.panoramas import Skipped, read_panoramas

from support import gps_exif, read_csv, write_csv


def turned(image, path):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(path, quality=95, exif=exif)


WRITERS = {
    "Été 1.JPG": lambda image, path: image.save(path, quality=95),
    "a.PNG": lambda image, path: image.save(path),
    "a.WebP": lambda image, path: image.save(path, quality=95),
    "deep.png": lambda image, path: cv2.imwrite(str(path), np.asarray(image)[..., ::-1] * np.uint16(257)),
    "deep.tif": lambda image, path: cv2.imwrite(str(path), np.asarray(image)[..., ::-1] * np.uint16(257)),
    "turned.jpg": turned,
    "huge.jpg": lambda image, path: image.resize((11_000, 5500), Image.Resampling.NEAREST).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_gives_the_clean_band(street, tmp_path, name):
    clean = read_panoramas(street, None, Skipped())[0]
    (folder := tmp_path / "mes images").mkdir()
    WRITERS[name](Image.open(clean.path), folder / name)
    numbers = ";".join(map(str, (*clean.position, clean.heading_deg))).replace(".", ",")
    (folder / "Positions.CSV").write_text(
        f"Tour 3\r\nFileName;LAT;Lng;Azimuth\r\n{name};{numbers}\r\n", "utf-8-sig"
    )
    (found,) = read_panoramas(folder, None, Skipped())
    assert (found.position, found.heading_deg) == (clean.position, clean.heading_deg)
    assert np.abs(read_band(found).pixels.astype(int) - read_band(clean).pixels).mean() < 3
    assert max(read_rgb(found.path).shape) < 3000


def test_copies_and_swapped_rows_are_named(street, caplog):
    rows = read_csv(street / "positions.csv")
    for name in ("copy.jpg", "moved.jpg"):
        shutil.copy(street / "0001.jpg", street / name)
    rows += [rows[1] | {"image": "copy.jpg"}, rows[1] | {"image": "moved.jpg", "latitude": "47.01"}]
    Image.open(street / "0005.jpg").save(street / "0005.jpg", exif=gps_exif(40, 3))
    rows[3] |= {"latitude": rows[3]["longitude"], "longitude": rows[3]["latitude"]}
    rows[5] |= {"latitude": 3, "longitude": 40}
    rows[6] |= {"latitude": 0, "longitude": 0}
    write_csv(street / "positions.csv", rows)
    assert len(read_panoramas(street, None, skipped := Skipped())) == 6
    for name, cause in {
        "copy.jpg": "copy of 0001",
        "0003.jpg": "swapped",
        "0005.jpg": "swapped",
        "0006.jpg": "0, 0",
    }.items():
        assert cause in skipped[name]
    assert "moved.jpg is a copy of 0001.jpg" in caplog.text
