"""Bags as a recorder leaves them that was killed or lost power."""

import gc
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis.strategies import floats
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from panoloc_core.inputs.bags.bag import Bag
from panoloc_core.town import bag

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


@pytest.fixture(scope="module")
def mcap(tmp_path_factory):
    """Its bytes, and where each message ends."""
    data = written(tmp_path_factory.mktemp("whole") / "bag").read_bytes()
    return data, [data.index(image.tobytes()) + len(image) for image in _BYTES]


@given(share=floats(0.05, 0.999999))
def test_an_mcap_cut_anywhere_gives_every_whole_message(tmp_path_factory, mcap, share):
    data, ends = mcap
    (file := tmp_path_factory.getbasetemp() / "cut.mcap").write_bytes(
        data[: (size := int(share * len(data)))]
    )
    assert numbers_in(file) == [number for number, end in enumerate(ends) if end <= size]
    assert file.stat().st_size == size


@pytest.mark.parametrize("zeros", [0, 4096])
def test_a_split_recording_that_ends_in_zeros_and_an_unwritten_file(tmp_path, caplog, zeros):
    first = written(tmp_path / "bag", numbers=range(3))
    data = written(tmp_path / "second", numbers=[4, 3, 5]).read_bytes()  # two arrived out of order
    summary = int.from_bytes(data[-28:-20], "little")
    first.with_name("bag_1.mcap").write_bytes(data[: summary - 13] + bytes(4096))
    first.with_name("bag_2.mcap").write_bytes(bytes(zeros))
    assert numbers_in(first.parent) == [0, 1, 2, 4, 3, 5]
    assert [record.args[0].name for record in caplog.records] == ["bag_1.mcap", "bag_2.mcap"]
    assert "cut off" in caplog.text


def test_a_compressed_mcap_gives_its_whole_chunks(tmp_path):
    writer = Writer(tmp_path / "bag", version=8, storage_plugin=StoragePlugin.MCAP)
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        link = writer.add_connection(TOPIC, "sensor_msgs/msg/CompressedImage", typestore=bag.TYPES)
        for _, time_ns, image in records():
            writer.write(link, time_ns, bag.TYPES.serialize_cdr(image, link.msgtype))
    file = tmp_path / "bag/bag.mcap"
    file.write_bytes(file.read_bytes()[:-200_000])
    assert numbers_in(file.parent) == list(range(22))  # a chunk closes past 1 MiB, at 11 messages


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


def test_a_cut_database_gives_its_whole_rows_and_leaves_no_copy(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    file = written(tmp_path / "bag", StoragePlugin.SQLITE3)
    file.write_bytes(file.read_bytes()[: 4096 * 260])  # the tables' first pages, and ten and a half images
    assert numbers_in(file.parent) == list(range(10))
    assert "cut off" in caplog.text
    gc.collect()
    assert not list(scratch.iterdir())


def test_messages_in_a_write_ahead_log_are_read(tmp_path):
    file = written(tmp_path / "live", StoragePlugin.SQLITE3, range(2))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        ((_, time_ns, image),) = records([2])
        row = time_ns, bytes(bag.TYPES.serialize_cdr(image, image.__msgtype__))
        recorder.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
        shutil.copytree(file.parent, tmp_path / "left")
    assert numbers_in(tmp_path / "left") == [0, 1, 2]
