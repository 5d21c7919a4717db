import subprocess
import sys

import pytest

from panoloc_core import Config, PanolocError
from panoloc_core.config import load_config
from panoloc_core.parameter_files import ParameterFile


def section(name, *lines):
    return f"{name}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines)


def write(folder, *sections):
    (folder / "mine.yaml").write_text("".join(sections))
    return folder / "mine.yaml"


@pytest.mark.parametrize(
    "text",
    [
        section("/panoloc/verification", "min_confidence: 0.99"),
        section("panoloc/retrieval", "min_confidence: 0.99"),
        section("/car1/panoloc/verification", "min_confidence: 0.99"),
        section("/**/verification", "min_confidence: 0.99"),
        section("/panoloc/*", "min_confidence: 0.99"),
        section("/panoloc/player", "min_confidence: 0.99", "rate: 2.0", "threads: 7"),
        "panoloc:\n  verification:\n    ros__parameters:\n      min_confidence: 0.99\n",
    ],
)
def test_a_nodes_section_beats_the_one_for_all_wherever_it_stands(tmp_path, text):
    general = section("/**", "threads: 1", "min_confidence: 0.9", "map: town", "use_sim_time: true")
    for sections in ((general, text), (text, general)):
        assert load_config(write(tmp_path, *sections)) == Config(threads=1, min_confidence=0.99)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Config()),
        ("threads: 3\ncameras: [/a, /b]", Config(threads=3, cameras="/a,/b")),
        (section("/**", "threads: 3") + section("/**", "track: false"), Config(threads=3, track=False)),
    ],
)
def test_plain_lines_and_a_section_that_comes_twice(tmp_path, text, expected):
    assert load_config(write(tmp_path, text)) == expected


def test_nodes_that_disagree_are_refused_unless_an_option_settles_it(tmp_path):
    path = write(
        tmp_path,
        section("/panoloc/retrieval", "track: true"),
        section("/panoloc/verification", "track: false"),
    )
    with pytest.raises(PanolocError, match=r"mine\.yaml: track is True under /panoloc/retrieval but False"):
        load_config(path)
    assert load_config(path, track=False) == Config(track=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min_confidence: 0.99\n", "line 4: min_confidence is outside"),
        ("  min_confidence: 0.99\n", "line 4: min_confidence is outside"),
        (section("verification", "track: false"), "/verification names none of panoloc's nodes"),
        (section("/panoloc/verification_node", "track: false"), "names none"),
        (section("/panoloc", "track: false"), "names none"),
        (section("/panoloc/verification", "trak: false"), "trak: Extra inputs"),
    ],
)
def test_a_setting_that_would_reach_no_node_is_refused(tmp_path, text, message):
    with pytest.raises(PanolocError, match=rf"mine\.yaml: .*{message}"):
        load_config(write(tmp_path, section("/**", "threads: 1"), text))


def test_the_sections_of_other_nodes_are_named_and_left_alone(tmp_path, caplog):
    path = write(tmp_path, section("/**", "threads: 1"), section("ekf", "publish_tf: true", "frequency: 30"))
    assert load_config(path) == Config(threads=1)
    assert "other nodes: /ekf" in caplog.text


def test_nodes_share_their_vehicles_settings_but_keep_their_own_threads(tmp_path):
    path = write(
        tmp_path,
        section("/car1/panoloc/retrieval", "threads: 2", "publish_tf: true"),
        section("/car1/panoloc/verification", "threads: 4"),
        section("/car1/panoloc/player", "rate: 2.0"),
        section("/car2/panoloc/verification", "publish_tf: false"),
    )
    file = ParameterFile(path, Config.model_fields, "/car1")
    assert file.values("retrieval") == {"threads": 2, "publish_tf": True}
    assert file.values("verification") == {"threads": 4, "publish_tf": True}
    assert file.values("player") == {"rate": 2, "publish_tf": True}
    assert file.unused == ["/car2/panoloc/verification"]


def test_launch_files_can_import_it_without_the_nodes_packages():
    check = (
        "import sys, panoloc_core.parameter_files; sys.exit(bool({'numpy', 'pydantic'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
