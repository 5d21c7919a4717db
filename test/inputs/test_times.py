"""Tables with a time column are sequences."""

import csv
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis.strategies import integers, lists, sampled_from

from panoloc_core import Moment, PanolocError
from panoloc_core.bench.race import open_frames
from panoloc_core.evaluate import run
from panoloc_core.inputs.eastings import Georeference
from panoloc_core.inputs.frame import Truth, seconds
from panoloc_core.inputs.frames import CameraOptions, FrameReader
from panoloc_core.inputs.tables import read_table
from panoloc_core.outputs.table import COLUMNS

READER = FrameReader(CameraOptions(hfov_deg=60))
NOON_S = 1_714_564_800  # 2024-05-01 12:00:00 UTC
DRIVE = "image,time,lat,lon,map\nc,3,52,3,on\na,1,,,OFF\nx,,52,9,\nb,2,,,edge\nd,4,52,4,off\n"


def write(folder, text):
    (folder / "t.csv").write_text(text, encoding="utf-8")
    return folder / "t.csv"


def frames_of(folder, title, times):
    """A ";" in the title and in the times starts another column."""
    rows = "".join(f"{number}.jpg;{time}\n" for number, time in enumerate(times))
    return list(READER.open([write(folder, f"image;{title}\n{rows}")]))


def written(stamp_ns, pattern, hours_east=0):
    whole_s, fraction_ns = divmod(stamp_ns, 10**9)
    moment = datetime.fromtimestamp(whole_s, timezone(timedelta(hours=hours_east)))
    return moment.strftime(pattern.replace("%N", f"{fraction_ns:09}"))


FORMATS = [  # the title, the resolution in nanoseconds, and how a stamp is written
    ("Time", 1, seconds),
    ("time (s)", 1, lambda ns: seconds(ns).replace(".", ",")),
    ("timestamp", 10**6, lambda ns: ns // 10**6),
    ("stamp", 10**3, lambda ns: ns // 10**3),
    ("time", 1, str),
    ("#timestamp [ns]", 1, str),
    ("datetime", 1, lambda ns: written(ns, "%Y-%m-%dT%H:%M:%S.%NZ")),
    ("date_time", 1, lambda ns: written(ns, "%Y-%m-%d %H:%M:%S,%N%z", -7)),
    ("time", 1, lambda ns: written(ns, "%Y%m%dT%H%M%S.%N")),
    ("time", 10**9, lambda ns: written(ns, "%Y%m%d%H%M%S")),
    ("time", 10**9, lambda ns: written(ns, "%Y%m%d_%H%M%S")),
    ("time", 10**9, lambda ns: written(ns, "%a, %d %b %Y %H:%M:%S GMT+0200", 2)),
    ("DateTimeOriginal", 10**9, lambda ns: written(ns, "%Y:%m:%d %H:%M:%S")),
    ("SubSecDateTimeOriginal", 1, lambda ns: written(ns, "%Y:%m:%d %H:%M:%S.%N+02:00", 2)),
    ("Date;Time", 1, lambda ns: written(ns, "%d.%m.%Y;%H:%M:%S,%N")),
    ("date;time_utc", 10**9, lambda ns: written(ns, "%Y/%m/%d 00:00:00;%I:%M:%S %p")),
]


@pytest.mark.parametrize(("title", "resolution_ns", "spell"), FORMATS)
@given(lists(integers(10**18, 3 * 10**18), min_size=1, max_size=3), sampled_from([1, -1]))
def test_stamps_are_read_back_exactly(tmp_path_factory, title, resolution_ns, spell, stamps_ns, order):
    stamps_ns = sorted({stamp_ns - stamp_ns % resolution_ns for stamp_ns in stamps_ns})
    frames = frames_of(tmp_path_factory.getbasetemp(), title, map(spell, stamps_ns[::order]))
    assert [frame.stamp_ns for frame in frames] == stamps_ns


@pytest.mark.parametrize(
    ("title", "times", "expected_s"),
    [
        ("time_s", ["13.000", "13,067", "1.4e1"], [13, 13.067, 14]),
        ("time_ms", [0, 500], [0, 0.5]),
        ("Time (\N{MICRO SIGN}s)", [0, 500_000], [0, 0.5]),
        ("time", [-1.5, 0, 1], [0, 1.5, 2.5]),
        ("time", [1, "", "NaN", 2], [1, None, None, 2]),
        ("time", [7, 7, 7, 7, 8, 8, 9], [7, 7.25, 7.5, 7.75, 8, 8.5, 9]),
        ("time", [7, 7, 7.5], [7, 7, 7.5]),
        ("time;camera", ["7;left", "7;right"], [7, 7]),
        ("time", ["0:00:03.5", "0:01:00"], [3.5, 60]),
        ("time", ["23:59:59", "00:00:01"], [86_399, 86_401]),
        ("time", ["01/05/2024 12:00:00", "01/05/2024 12:01"], [NOON_S, NOON_S + 60]),
        ("time", ["4/30/24 12:00:00 PM", "5/1/24 12:00:00 PM"], [NOON_S - 86_400, NOON_S]),
        ("time", ["30/04/2024 12:00:00", "01/05/2024 12:00:00"], [NOON_S - 86_400, NOON_S]),
        ("date", ["2024-05-01"], [None]),
    ],
)
def test_times_as_people_save_them(tmp_path, title, times, expected_s):
    frames = frames_of(tmp_path, title, times)
    assert [frame.moment and frame.moment.time_s for frame in frames] == expected_s
    assert [frame.name for frame in frames] == [f"{number}.jpg" for number in range(len(times))]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1, "soon"], "'soon' is not a number"),
        ([1, 10**14, 2], "state its unit"),
        ([1_714_564_800_000, "1.71456E+12"], "lost digits"),
        (["12:00:00", "12:61:00"], "not seconds, or a date and time"),
        (["12:00:00", "00:03.5"], "hours or minutes"),
        (["12:00:00", "2024-05-01"], "not seconds, or a date and time"),
        (["12:00:00", "2024-05-01 12:00:01"], "write them alike"),
        (["2024-05-01T12:00:00Z", "2024-05-01T12:00:01"], "without a zone"),
        (["01/05/2024 23:59:59", "02/05/2024 00:00:00"], "the day or the month first"),
        (["04/30/2024 12:00:00", "30/04/2024 12:00:01"], "30/04/2024"),
        (["5/1/2024 11:59", "5/1/2024 12:00", "5/1/2024 12:00"], "no seconds"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(tmp_path, times, message):
    with pytest.raises(PanolocError, match=rf"t\.csv, line 3: .*{message}"):
        frames_of(tmp_path, "time", times)


def test_a_spreadsheets_days_are_not_taken_for_seconds(tmp_path):
    with pytest.raises(PanolocError, match=r"line 2: .*spreadsheet's days"):
        frames_of(tmp_path, "time", [45413.500035, 45413.500046])
    assert len(frames_of(tmp_path, "time (s)", [45413.500035, 45413.500046])) == 2


def test_a_frame_has_its_tables_sequence_and_its_rows_camera(tmp_path):
    [frame] = frames_of(tmp_path, "time;camera", ["13.067;front"])
    assert frame.moment == Moment(13.067, sequence=tmp_path / "t.csv", camera="front")
    assert (seconds(frame.stamp_ns), frame.topic) == ("13.067000000", "")


def test_other_tables_ignore_the_columns_of_frames(tmp_path):
    [row] = read_table(write(tmp_path, 'image,time (rad),camera,map\na.jpg,dusk,"two\nlines",off\n'))
    assert row.cells == {"image": "a.jpg"}


def test_a_table_of_fixes_is_an_input(tmp_path):
    with (tmp_path / "fixes.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, COLUMNS)
        table.writeheader()
        table.writerow({"image": "a.jpg", "status": "no_fix", "camera": "/front"})
    assert [frame.name for frame in READER.open([tmp_path / "fixes.csv"])] == ["a.jpg"]


def test_the_truth_follows_rows_that_are_put_in_time_order(tmp_path, caplog):
    frames, truth_of = READER.with_truth(write(tmp_path, DRIVE))
    assert [frame.name for frame in frames] == ["a", "b", "x", "c", "d"]
    truths = [truth_of(number, frame) for number, frame in enumerate(frames)]
    assert truths == [None, None, Truth(52, 9), Truth(52, 3), None]
    assert truth_of.off_map == {0, 4}
    assert "not in time order" in caplog.text


@pytest.mark.parametrize("text", ["image,lat,lon,map\na,,,off\nb,,,on", "image,time,lat,lon\na,1,,\nb,2,52,"])
def test_a_position_that_is_missing_by_mistake(tmp_path, text):
    with pytest.raises(PanolocError, match="line 3: no true position"):
        READER.with_truth(write(tmp_path, text))


def test_eval_counts_rows_off_the_map_in_their_place(tmp_path, monkeypatch):
    evaluation = Mock()
    monkeypatch.setattr(run, "Evaluation", lambda *_: evaluation)
    localizer = Mock(
        localize_all=lambda frames, recording: [SimpleNamespace(frame=frame) for frame in frames]
    )
    localizer.map.georeference = Georeference
    run.evaluate(localizer, READER, write(tmp_path, DRIVE), None, tmp_path)
    calls = [call[0] for call in evaluation.method_calls]
    assert calls == ["add_off_map", "add", "add", "add", "add_off_map", "write"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("image,time,lat,lon\na,1,,\nb,2,52,1", Truth(52, 1)),
        ("image,lat,lon\na,,\nb,52,1", None),
        ("image,time\na,1\nb,2", None),
    ],
)
def test_bench_finds_the_truth_below_the_first_row(tmp_path, text, expected):
    frames, truth_of = open_frames(READER, write(tmp_path, text))
    assert truth_of(1, list(frames)[1]) == expected
