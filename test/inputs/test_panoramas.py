from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis.strategies import floats
from PIL import Image

from panoloc_core import PanolocError
from panoloc_core.inputs import panoramas
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.mapping.headings import doubtful_headings

from support import crop_tags, gpano, gps_exif


def save(path, size=(64, 32), **metadata):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", size).save(path, **metadata)


def read(folder):
    return read_panoramas(folder, None, Skipped())


@given(floats(-89, 89), floats(0.001, 179) | floats(-179, -0.001))
def test_exif_positions_in_every_hemisphere(tmp_path_factory, latitude, longitude):
    folder = tmp_path_factory.getbasetemp() / "hemispheres"
    save(folder / "a.JPG", exif=gps_exif(latitude, longitude, 12.5, GPSAltitude=4.0, GPSAltitudeRef=b"\1"))
    (found,) = read(folder)
    assert (*found.position, found.heading_deg, found.altitude_m) == pytest.approx(
        (latitude, longitude, 12.5, -4), abs=1e-7
    )


def test_a_magnetic_heading_is_turned_to_true_north(tmp_path):
    save(
        tmp_path / "a.jpg",
        exif=gps_exif(47.62, -122.35, 350.0, GPSImgDirectionRef="M", GPSDateStamp="2025:06:01"),
    )
    assert read(tmp_path)[0].heading_deg == pytest.approx(5, abs=0.3)  # Seattle's declination is 15° east


@pytest.mark.parametrize("as_elements", [False, True])
def test_gpano_pose_and_crop_of_a_resized_file(tmp_path, as_elements):
    tags = crop_tags(3600, 900, 500, 1800, 700) | {
        "PoseHeadingDegrees": 45,
        "PosePitchDegrees": 3,
        "PoseRollDegrees": -2,
    }
    save(tmp_path / "a.jpg", (180, 70), exif=gps_exif(1, 2, 99.0), xmp=gpano(as_elements, **tags))
    (found,) = read(tmp_path)
    assert (found.heading_deg, found.pitch_deg, found.roll_deg) == (45, 3, -2)
    assert astuple(found.extent) == pytest.approx((-90, 40, 180, 70))


def test_a_gpano_heading_of_zero_yields_to_exif(tmp_path):
    save(tmp_path / "a.jpg", exif=gps_exif(1, 2, 99.0), xmp=gpano(PoseHeadingDegrees=0.0))
    assert read(tmp_path)[0].heading_deg == 99


@pytest.mark.parametrize(
    "name", ["@0500000.00@0000000.00@31@N@@@id@@30@@@@@@.jpg", "@@@@@0.0@3.0@id@@30@@@@@@.png"]
)
def test_benchmark_names(tmp_path, name):
    save(tmp_path / name)
    (found,) = read(tmp_path)
    assert (*found.position, found.heading_deg) == pytest.approx((0, 3, 30))


def test_the_table_wins_and_exif_fills_its_gaps(tmp_path):
    for name in ("day 1/a.jpg", "day 1/b.jpg", "c.jpg"):
        save(tmp_path / name, exif=gps_exif(1, 2, 99.0))
    (tmp_path / "Positions.CSV").write_text(
        "image,lat,lon,heading\nC:\\x\\DAY 1\\A.JPG,5,6,\nb,,,-10\ngone.jpg,1,1,1"
    )
    skipped = Skipped()
    found = {p.name: (*p.position, p.heading_deg) for p in read_panoramas(tmp_path, None, skipped)}
    assert found == {"day 1/a.jpg": (5, 6, 99), "day 1/b.jpg": (1, 2, 350), "c.jpg": (1, 2, 99)}
    assert list(skipped) == ["gone.jpg"]


@pytest.mark.parametrize(
    ("rows", "message"), [("a.jpg,1,2", "could be"), ("x/a.jpg,1,2\nx/a.jpg,1,3", "twice")]
)
def test_an_ambiguous_table_is_refused(tmp_path, rows, message):
    save(tmp_path / "x/a.jpg")
    save(tmp_path / "y/a.jpg")
    (tmp_path / "positions.csv").write_text("image,lat,lon\n" + rows)
    with pytest.raises(PanolocError, match=message):
        read(tmp_path)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "no position"),
        ({"exif": gps_exif(0, 0)}, "0, 0"),
        ({"exif": gps_exif(1, 2, GPSStatus="V")}, "no position"),
        ({"exif": gps_exif(1, 2), "size": (64, 48)}, "not 2:1"),
        ({"exif": gps_exif(1, 2), "xmp": gpano(ProjectionType="cylindrical")}, "cylindrical"),
        ({"exif": gps_exif(1, 2), "xmp": gpano(**crop_tags(360, 0, 50, 360, 60))}, "cropped after"),
        ({"exif": gps_exif(1, 2), "xmp": gpano(PosePitchDegrees=5)[:-60]}, "damaged"),
    ],
)
def test_an_unusable_panorama_is_skipped_with_its_reason(tmp_path, options, reason):
    save(tmp_path / "a.jpg", **options)
    skipped = Skipped()
    assert read_panoramas(tmp_path, None, skipped) == []
    assert reason in skipped["a.jpg"]


def test_too_many_panoramas_are_refused_before_any_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(panoramas, "MAX_PANORAMAS", 2)
    for name in "abc":
        (tmp_path / f"{name}.jpg").touch()
    with pytest.raises(PanolocError, match="at most 2"):
        read(tmp_path)


def test_real_camera_files(real_data):
    found = read(real_data / "camera-files")
    assert found[0].position == pytest.approx((43.612243, 1.456385), abs=1e-6)
    assert found[2].heading_deg == pytest.approx(127.6)
    assert doubtful_headings(found).tolist() == [True, True, False, False]  # the GoPro's are stuck


def test_a_stuck_magnetic_compass_is_doubted(tmp_path):
    for number in range(3):
        save(
            tmp_path / f"{number}.jpg",
            exif=gps_exif(51.5 + number / 1e4, -0.17, 90.0, GPSImgDirectionRef="M"),
        )
    assert doubtful_headings(read(tmp_path)).all()


def test_a_repeated_position_counts_once(tmp_path):
    for name, latitude in zip("abcd", (1, 1, 1, 2), strict=True):
        save(tmp_path / f"{name}.jpg", exif=gps_exif(latitude, 2))
    assert [panorama.name for panorama in read(tmp_path)] == ["a.jpg", "d.jpg"]


def test_linked_folders_are_read_once_and_rows_keep_to_their_folder(tmp_path):
    save(tmp_path / "elsewhere/1.jpg", exif=gps_exif(1, 2))
    (folder := tmp_path / "in").mkdir()
    (folder / "day2").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    (folder / "positions.csv").write_text("image,lat,lon\nday1/1.jpg,48,2")
    assert [(panorama.name, panorama.position) for panorama in read(folder)] == [("day2/1.jpg", (1, 2))]


@pytest.mark.parametrize(
    ("tags", "table", "sigma_m"),
    [
        ({"GPSHPositioningError": 3.0}, None, 3 / 2**0.5),
        ({"GPSHPositioningError": 0.0}, None, None),
        ({"GPSDOP": 1.2}, None, None),
        ({"GPSHPositioningError": 3.0}, "lat,lon\na.jpg,1.000004,2", 3 / 2**0.5),
        ({"GPSHPositioningError": 3.0}, "lat,lon\na.jpg,1.0001,2", None),  # corrected since
        ({"GPSHPositioningError": 3.0}, "sigma_m\na.jpg,0.02", 0.02),
        ({}, "lat,lon,Horizontal accuracy (cm)\na.jpg,1,2,50", 0.5 / 2**0.5),
        ({}, "lat,lon,sigma_m\na.jpg,1,2,-1", None),
        ({}, "lat,lon,accuracy\na.jpg,1,2,high", None),
        ({}, "lat,lon,hdop,vertical_accuracy,heading_sigma_deg\na.jpg,1,2,3,4,5", None),
    ],
)
def test_recorded_accuracy(tmp_path, tags, table, sigma_m):
    save(tmp_path / "a.jpg", exif=gps_exif(1, 2, **tags))
    if table:
        (tmp_path / "positions.csv").write_text(f"image,{table}")
    assert read(tmp_path)[0].sigma_m == pytest.approx(sigma_m)


def test_times_come_from_the_table_or_else_the_receiver_but_never_from_both(tmp_path, caplog):
    def times_s(cell):
        (tmp_path / "positions.csv").write_text(f"image,heading,time\na.jpg,1,{cell}\nb.jpg,2,")
        return [panorama.time_s for panorama in read(tmp_path)]

    save(tmp_path / "a.jpg", exif=gps_exif(1, 2))
    save(tmp_path / "b.jpg", exif=gps_exif(1, 3, GPSDateStamp="1970:01:02", GPSTimeStamp=(1.0, 2.0, 3.5)))
    assert times_s("") == [None, 90_123.5]
    assert times_s("1970-01-01T02:00:07+02:00") == [7, None]
    assert times_s("dusk") == [None, 90_123.5]
    assert "Not using the column 'time'" in caplog.text
