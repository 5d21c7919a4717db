"""Bags as a recorder leaves them that was killed or lost power."""

import gc
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.strategies import booleans, floats
from rosbags.rosbag2 import CompressionMode, StoragePlugin

from panoloc_core.inputs.bags.bag import Bag, DamagedBagError
from panoloc_core.inputs.bags.files import is_bag
from panoloc_core.town import bag

from recordings import damage_last_chunk, write_ros1, write_ros2

TOPIC = "/camera/image_raw/compressed"
COUNT = 30
_BYTES = np.random.default_rng(0).integers(1, 256, (COUNT, 100_000), np.uint8)  # three chunks of MCAP


def records(numbers=range(COUNT)):
    def image(number):
        return bag.message("sensor_msgs/CompressedImage", bag.header(number, ""), "jpeg", _BYTES[number])

    return [(TOPIC, bag.START_NS + number, image(number)) for number in numbers]


def numbers_in(path):
    with closing(Bag(path)) as recording:
        images = list(recording.messages(TOPIC))
        assert recording.count([TOPIC]) == len(images)
    assert all(np.array_equal(image.data, _BYTES[image.header.stamp.nanosec]) for image in images)
    return [image.header.stamp.nanosec for image in images]


def written(folder, storage=StoragePlugin.MCAP, numbers=range(COUNT)):
    """The file of a new bag that has no metadata.yaml."""
    bag.write_bag(folder, records(numbers), storage)
    (folder / "metadata.yaml").unlink()
    return next(folder.iterdir())


def as_while_recording(file):
    """A ROS 1 bag before its index and the two lengths of its last chunk are written. Returns its bytes."""
    data = bytearray(file.read_bytes())
    index_at = data.index(b"index_pos=") + 10
    del data[struct.unpack_from("<Q", data, index_at)[0] :]
    struct.pack_into("<Q", data, index_at, 0)
    struct.pack_into("<II", data, data.rindex(b"size=") + 5, 0, 0)
    return bytes(data[: data.rindex(b"op=\x04") - 8])


@pytest.fixture(scope="module", params=["cut.mcap", "cut.bag.active"])
def whole(request, tmp_path_factory):
    """A file's name, its bytes, and where each message ends."""
    folder = tmp_path_factory.mktemp("whole")
    if request.param == "cut.mcap":
        data = written(folder / "bag").read_bytes()
    else:
        data = as_while_recording(write_ros1(folder / "a.bag", records()))
    return request.param, data, [data.index(image.tobytes()) + len(image) for image in _BYTES]


@settings(max_examples=40)
@given(share=floats(0.05, 0.999999), zeros=booleans())
def test_a_file_cut_anywhere_gives_every_whole_message(tmp_path_factory, whole, share, zeros):
    name, data, ends = whole
    size = int(share * len(data))
    left = data[:size] + bytes(200_000 * zeros)  # in which the cut message would seem to end
    (file := tmp_path_factory.getbasetemp() / name).write_bytes(left)
    assert is_bag(file)
    assert numbers_in(file) == [number for number, end in enumerate(ends) if end <= size]
    assert file.read_bytes() == left


@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_split_recording_that_ends_in_zeros_and_an_unwritten_file(tmp_path, caplog, zeros):
    first = written(tmp_path / "bag", numbers=range(3))
    data = written(tmp_path / "second", numbers=[4, 3, 5]).read_bytes()  # two arrived out of order
    summary = int.from_bytes(data[-28:-20], "little")
    first.with_name("bag_1.mcap").write_bytes(data[: summary - 13] + bytes(4096))
    first.with_name("bag_2.mcap").write_bytes(bytes(zeros))
    assert numbers_in(first.parent) == [0, 1, 2, 3, 4, 5]
    assert [record.args[0].name for record in caplog.records] == ["bag_1.mcap", "bag_2.mcap"]
    assert "cut off" in caplog.text


def cut_off(file, count):
    file.write_bytes(file.read_bytes()[:-count])
    return file


def test_a_compressed_chunk_that_is_cut_gives_its_whole_messages(tmp_path):
    file = write_ros2(tmp_path / "bag", records(), compression=CompressionMode.STORAGE)
    assert numbers_in(cut_off(file, 250_000).parent) == list(range(27))  # its last chunk begins with 22


@pytest.mark.parametrize(("compression", "count"), [("LZ4", 12), ("BZ2", 11)])
def test_a_split_ros1_recording_with_compressed_chunks(tmp_path, compression, count):
    """Both compress in blocks, and a block that is cut is lost: here of 64 kB and of 900 kB."""
    write_ros1(tmp_path / "drive_0.bag", records(range(2)))
    shutil.copy(tmp_path / "drive_0.bag", tmp_path / "drive_0.orig.bag")  # as `rosbag reindex` leaves it
    last = write_ros1(tmp_path / "drive_1.bag.active", records(range(2, 15)), compression)
    last.write_bytes(as_while_recording(last)[:-30_000])
    assert numbers_in(tmp_path) == list(range(2 + count))


@pytest.mark.parametrize("storage", list(StoragePlugin))
@pytest.mark.parametrize("mode", [CompressionMode.MESSAGE, CompressionMode.FILE])
@pytest.mark.parametrize("reindexed", [False, True])
def test_a_split_recording_compressed_by_message_or_by_file(tmp_path, monkeypatch, storage, mode, reindexed):
    """The recorder compresses a file once it is finished. It died while it did so to the last but one."""
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    (folder := tmp_path / "bag").mkdir()

    def split(number, numbers, compression):
        file = write_ros2(tmp_path / f"{number}{compression.name}", records(numbers), storage, compression)
        return file.rename(folder / f"bag_{number}{''.join(file.suffixes)}")

    in_progress = CompressionMode.NONE if mode == CompressionMode.FILE else mode
    split(9, range(2), mode)
    split(10, range(2, 5), in_progress)
    if mode == CompressionMode.FILE:
        cut_off(split(10, range(2, 5), mode), 150_000)
    last = cut_off(split(11, range(5, 7), in_progress), 50_000)
    if reindexed:
        (folder / "metadata.yaml").write_text(
            f"rosbag2_bagfile_information:\n  compression_mode: ''\n  relative_file_paths: [{last.name}]\n"
        )
    assert numbers_in(folder) == list(range(6))
    gc.collect()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("storage", list(StoragePlugin))
def test_a_compressed_file_that_is_cut_gives_its_whole_messages(tmp_path, storage):
    file = write_ros2(tmp_path / "bag", records(range(5)), storage, CompressionMode.FILE)
    assert numbers_in(file.parent) == list(range(5))
    assert numbers_in(cut_off(file, 50_000)) == list(range(4))


def test_files_that_are_missing_junk_or_of_another_recording(tmp_path, caplog):
    file = write_ros2(tmp_path / "bag", records(range(2)))
    shutil.copy(file, file.with_name("recovered.mcap"))
    file.with_name("bag_2.mcap").write_text("what the disk held before")
    metadata = file.with_name("metadata.yaml")
    metadata.write_text(metadata.read_text().replace("- bag.mcap", "- bag.mcap\n  - bag_1.mcap"))
    assert numbers_in(file.parent) == [0, 1]
    assert "bag_1.mcap is missing" in caplog.text
    assert "bag_2.mcap: it is no MCAP" in caplog.text


def test_damage_in_a_finished_file_costs_only_its_chunk(tmp_path):
    first = write_ros2(tmp_path / "bag", records(range(14)), compression=CompressionMode.STORAGE)
    written(tmp_path / "next", numbers=[14, 15]).rename(first.with_name("bag_1.mcap"))
    damage_last_chunk(first)
    times_ns = []
    with pytest.raises(DamagedBagError, match=r"bag\.mcap: .* 3 messages are damaged"):
        times_ns.extend(time_ns for _, time_ns, _ in Bag(first.parent).records([TOPIC]))
    assert [time_ns - bag.START_NS for time_ns in times_ns] == [*range(11), 14, 15]


@pytest.mark.parametrize("storage", list(StoragePlugin))
@pytest.mark.parametrize("damage", ["reindexed", "empty", "cut"])
def test_metadata_that_is_of_no_use_is_passed_over(tmp_path, caplog, storage, damage):
    bag.write_bag(tmp_path / "bag", records(range(3)), storage)
    text = (metadata := tmp_path / "bag/metadata.yaml").read_text()
    unnamed = text.replace(f"storage_identifier: {storage.name.lower()}", 'storage_identifier: ""')
    assert unnamed != text
    metadata.write_text({"reindexed": unnamed, "empty": "", "cut": text[:80]}[damage])
    assert numbers_in(metadata.parent) == [0, 1, 2]
    assert not caplog.text


@pytest.mark.parametrize("zeros", [0, 4096 * 100])
def test_a_cut_database_gives_its_whole_rows(tmp_path, caplog, zeros):
    file = written(tmp_path / "bag", StoragePlugin.SQLITE3)
    pages = 260  # the tables' first pages, and ten and a half images
    file.write_bytes(file.read_bytes()[: 4096 * pages] + bytes(zeros))
    assert numbers_in(file.parent) == list(range(10))
    assert "cut off" in caplog.text


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Its bytes and its messages: of many sizes, and so many that the table's tree has three levels."""
    file, random = (
        written(tmp_path_factory.mktemp("rows") / "bag", StoragePlugin.SQLITE3, [0]),
        np.random.default_rng(1),
    )
    rows = [(number, random.bytes(random.integers(100, 9000))) for number in range(1000)]
    with closing(sqlite3.connect(file)) as recorder, recorder:
        recorder.execute("DELETE FROM messages")
        recorder.commit()
        recorder.execute("VACUUM")
        recorder.executemany("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", rows)
    return file.read_bytes(), rows


@settings(max_examples=12)
@given(share=floats(0.05, 0.999))
def test_rows_are_found_although_the_tree_above_them_is_lost(tmp_path_factory, database, share):
    data, rows = database
    size = int(share * len(data)) // 4096 * 4096
    (file := tmp_path_factory.getbasetemp() / "cut.db3").write_bytes(left := data[:size])
    found = [record[1:] for record in Bag(file).records([TOPIC])]
    assert found == rows[: len(found)]
    following = rows[len(found)][1]
    assert following[:20] not in left or following[-20:] not in left


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    file = written(tmp_path / "live", StoragePlugin.SQLITE3, range(2))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        ((_, time_ns, image),) = records([2])
        row = time_ns, bytes(bag.TYPES.serialize_cdr(image, image.__msgtype__))
        recorder.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
        shutil.copytree(file.parent, tmp_path / "left")
    assert numbers_in(tmp_path / "left") == [0, 1, 2]
