from datetime import datetime, timedelta, timezone
from fractions import Fraction

import av
import numpy as np
import pytest

from panoloc_core import BuildConfig, PanolocError, build_map
from panoloc_core.geometry.geodesy import to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.inputs.images import encode_jpeg, read_rgb
from panoloc_core.inputs.panoramas import Skipped
from panoloc_core.inputs.sources import read_source
from panoloc_core.inputs.video import read_gpx
from panoloc_core.town import bag
from panoloc_core.town.dataset import DATUM, panorama_stations

START = datetime(2026, 5, 1, 9, 30, tzinfo=timezone.utc)


def write_video(path, frames, rate, pixel_aspect=Fraction(1), **metadata):
    with av.open(str(path), "w", format="mp4") as video:
        video.metadata.update(metadata)
        stream = video.add_stream("mpeg4", rate, bit_rate=20_000_000)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.sample_aspect_ratio = pixel_aspect
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        video.mux(stream.encode())
    return path


def write_gpx(path, metres_by_second):
    points = "".join(
        '<trkpt lat="{}" lon="{}"><ele>31</ele><time>{}</time></trkpt>'.format(
            *DATUM.to_geodetic(*point_m),
            (START + timedelta(seconds=s)).astimezone(timezone(timedelta(hours=2))).isoformat(),
        )
        for s, point_m in metres_by_second.items()
    )
    head = (
        '<?xml version="1.0" encoding="UTF-8"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">'
    )
    path.write_text(f"{head}<trk><trkseg>{points}</trkseg></trk></gpx>", encoding="utf-8-sig")


def greys(count):
    """Frame n has the brightness 5 n."""
    return [np.full((64, 128, 3), 5 * number, np.uint8) for number in range(count)]


def chosen(source, tmp_path, **settings):
    """Each panorama's frame number, from its pixels, and its metres east."""
    found = read_source(source, None, tmp_path / "work", BuildConfig(**settings), Skipped())
    return [
        (round(read_rgb(one.path).mean() / 5), round(DATUM.to_enu(to_ecef(*one.position))[0], 1))
        for one in found
    ]


def test_a_video_is_thinned_along_its_track(tmp_path):
    video = write_video(tmp_path / "tour d'été.MP4", greys(40), 10)
    with pytest.raises(PanolocError, match="--positions"):
        chosen(video, tmp_path)
    write_gpx(tmp_path / "tour d'été.GPX", {s: (8 * s, 0) for s in range(5)})
    assert chosen(video, tmp_path) == [(n, round(0.8 * n, 1)) for n in range(0, 40, 8)]
    write_gpx(tmp_path / "tour d'été.GPX", {s + 0.05 * (s == 2): (8 * s, 300 * (s == 2)) for s in range(5)})
    assert len(chosen(video, tmp_path)) <= 5  # a jump is no road


def test_a_longer_track_needs_the_videos_start_and_outages_are_not_bridged(tmp_path):
    video = write_video(tmp_path / "a.mp4", greys(40), 2, creation_time="2026-05-01T09:30:10Z")
    write_gpx(tmp_path / "a.gpx", {s: (8 * s, 0) for s in [*range(15), *range(27, 60)]})
    with pytest.raises(PanolocError, match=r"--video-start.*says 2026-05-01T09:30:10"):
        chosen(video, tmp_path)
    for start in ("10", "2026-05-01T09:30:10Z", "2026-05-01 11:30:10+02:00"):
        assert chosen(video, tmp_path, video_start=start) == [
            (n, 80 + 4 * n) for n in (0, 2, 4, 6, 8, 34, 36, 38)
        ]
    for start, cause in (("2026-05-01T09:30:10", "with a zone"), ("500", "one clock")):
        with pytest.raises(PanolocError, match=cause):
            chosen(video, tmp_path, video_start=start)


def test_a_flat_or_broken_video_and_a_broken_track_are_named(tmp_path):
    write_gpx(tmp_path / "a.gpx", {0: (0, 0), 1: (9, 0)})
    with pytest.raises(PanolocError, match=r"a\.mp4: 64x64 is not 2:1"):
        chosen(
            video := write_video(tmp_path / "a.mp4", [one[:, :64].copy() for one in greys(2)], 2), tmp_path
        )
    video.write_text("no video")
    with pytest.raises(PanolocError, match=r"a\.mp4: cannot read"):
        chosen(video, tmp_path)
    (tmp_path / "a.gpx").write_text("<gpx")
    with pytest.raises(PanolocError, match=r"a\.gpx: cannot read"):
        chosen(video, tmp_path)


def test_a_bags_panoramas_are_found_among_its_cameras(tmp_path):
    records = []
    for number, grey in enumerate(greys(20)):
        time_ns = bag.START_NS + number * 10**8
        for topic, rgb in (("/front/image/compressed", grey[:, :80]), ("/sphere/image/compressed", grey)):
            data = np.frombuffer(encode_jpeg(rgb, 95), np.uint8)
            records.append(
                (
                    topic,
                    time_ns,
                    bag.message("sensor_msgs/CompressedImage", bag.header(time_ns, ""), "jpeg", data),
                )
            )
        if number % 5 == 0:
            records.append(bag.truth_record(time_ns, *DATUM.to_geodetic(0.9 * number, 0)))
    bag.write_bag(tmp_path / "bag", records)
    assert chosen(tmp_path / "bag", tmp_path) == [(0, 0), (7, 6.3), (14, 12.6)]
    with pytest.raises(PanolocError, match="none has 2:1"):
        chosen(tmp_path / "bag", tmp_path, camera="/front/image")


def test_a_map_from_a_video_finds_its_headings(demo, town, tmp_path, few_views):
    stations = panorama_stations(town)[:6]
    frames = [read_rgb(demo / f"town/panoramas/{number:04}.jpg") for number in range(6)]
    write_gpx(tmp_path / "track.gpx", {s: (at.east_m, at.north_m) for s, at in enumerate(stations)})
    built = build_map(write_video(tmp_path / "a.mp4", frames, 1), tmp_path / "map", tmp_path / "track.gpx")
    assert built.meta.names == [f"a.mp4#{number}" for number in range(6)]
    assert (
        np.abs(wrap_deg(built.database.poses["heading_deg"] - [at.heading_deg for at in stations])).max() < 1
    )
    assert (built.database.poses["altitude_m"] == 31).all()


def whole_second_route(tmp_path, tenths):
    """Southward at 1 m a tenth of a second, with the times' fractions cut off."""
    points = "".join(
        '<trkpt lat="{}" lon="{}"><time>{}</time></trkpt>'.format(
            *DATUM.to_geodetic(0, -tenth), (START + timedelta(seconds=tenth // 10)).isoformat()
        )
        for tenth in tenths
    )
    (tmp_path / "a.gpx").write_text(f'<gpx version="1.1"><trk><trkseg>{points}</trkseg></trk></gpx>')
    return read_gpx(tmp_path / "a.gpx")


@pytest.mark.parametrize(
    "tenths",
    [range(40), range(6, 53), [*range(23), *range(107, 130)], [0, 10, 10, 20, 30]],
    ids=["whole", "starts and stops within a second", "outage", "one point twice"],
)
def test_track_points_that_share_a_second_are_spread_over_it_in_file_order(tmp_path, tenths):
    route = whole_second_route(tmp_path, tenths)
    assert ((route.stamps_ns - int(START.timestamp()) * 10**9) / 10**8).tolist() == sorted(set(tenths))
    south_m = [-DATUM.to_enu(to_ecef(*route.at(stamp_ns)[:2]))[1] for stamp_ns in route.stamps_ns]
    assert south_m == pytest.approx(sorted(set(tenths)), abs=0.01)


def test_a_video_with_wide_pixels_gives_whole_panoramas_and_their_times(tmp_path):
    write_gpx(tmp_path / "a.gpx", {0: (0, 0), 1: (20, 0)})
    video = write_video(tmp_path / "a.mp4", [one[:, :96].copy() for one in greys(2)], 2, Fraction(4, 3))
    found = read_source(video, None, tmp_path / "work", BuildConfig(), Skipped())
    assert [read_rgb(one.path).shape for one in found] == [(64, 128, 3)] * 2
    assert [(one.time_s - START.timestamp(), one.sigma_m) for one in found] == [(0, None), (0.5, None)]


@pytest.mark.parametrize(
    ("covariance_type", "variance_m2", "sigma_m"), [(2, 9.0, 3), (1, 9.0, 3), (0, 9.0, None), (2, 0.0, None)]
)
def test_a_bags_panoramas_have_its_accuracy_and_times(tmp_path, covariance_type, variance_m2, sigma_m):
    topic, time_ns, fix = bag.truth_record(bag.START_NS, *DATUM.to_geodetic(0, 0))
    fix.position_covariance_type = covariance_type
    fix.position_covariance[[0, 4, 8]] = variance_m2 / 4, variance_m2, 100
    jpeg = np.frombuffer(encode_jpeg(greys(1)[0], 95), np.uint8)
    image = bag.message("sensor_msgs/CompressedImage", bag.header(time_ns, ""), "jpeg", jpeg)
    bag.write_bag(tmp_path / "bag", [(topic, time_ns, fix), ("/sphere/image/compressed", time_ns, image)])
    (found,) = read_source(tmp_path / "bag", None, tmp_path / "work", BuildConfig(), Skipped())
    assert (found.sigma_m, found.time_s) == (sigma_m, time_ns / 10**9)
