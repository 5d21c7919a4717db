"""What several test files share."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import ExifTags, Image
from typer.testing import CliRunner

from panoloc_core.cli.main import app
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.geometry.rotations import wrap_deg
from panoloc_core.town.dataset import DATUM

ROOT = Path(__file__).parents[1]
GPS = ExifTags.GPS
COMMAND = [sys.executable, "-m", "panoloc_core"]
_FEW_VIEWS = "from panoloc_core.mapping import views; views.MIN_VIEWS = 16"
QUICK_BUILD = [
    sys.executable,
    "-c",
    f"{_FEW_VIEWS}; from panoloc_core.cli.main import main; main()",
    "map",
    "build",
]


def panoloc(*arguments, start=COMMAND):
    return subprocess.run([*start, *map(str, arguments)], capture_output=True, text=True, timeout=600)


def on_loopback(*arguments):
    """Run a program in a network namespace that has nothing but loopback."""
    for flags in (["--net"], ["--net", "--map-root-user"]):
        start = ["unshare", *flags, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if shutil.which("unshare") and subprocess.run([*start, "true"], capture_output=True).returncode == 0:
            quiet = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "GLOO_SOCKET_IFNAME": "lo"}
            return subprocess.run(
                [*start, *map(str, arguments)], capture_output=True, text=True, timeout=600, env=quiet
            )
    return pytest.skip("no network namespace can be made here")


def command(*arguments):
    """What a command prints. It runs in this process, which saves importing torch again."""
    run = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return run.stdout


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    return path


def copy_street(demo, folder, count=8):
    folder.mkdir()
    rows = read_csv(demo / "town/panoramas/positions.csv")[:count]
    for row in rows:
        shutil.copy(demo / "town/panoramas" / row["image"], folder)
    write_csv(folder / "positions.csv", rows)
    return folder


def errors(fix, station):
    """Metres and degrees between a fix and a place in the town."""
    truth = to_ecef(*DATUM.to_geodetic(station.east_m, station.north_m))
    error_m = float(distance_m(to_ecef(fix.latitude, fix.longitude), truth))
    return error_m, abs(wrap_deg(fix.heading_deg - station.heading_deg))


def gps_exif(latitude, longitude, heading=None, **more):
    def sexagesimal(value):
        minutes, seconds = divmod(abs(value) * 3600, 60)
        return (*divmod(minutes, 60), round(seconds, 5))

    tags = {
        "GPSLatitude": sexagesimal(latitude),
        "GPSLatitudeRef": "NS"[latitude < 0],
        "GPSLongitude": sexagesimal(longitude),
        "GPSLongitudeRef": "EW"[longitude < 0],
        **({} if heading is None else {"GPSImgDirection": heading}),
        **more,
    }
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {GPS[name]: value for name, value in tags.items()}
    return exif


def gpano(as_elements=False, **tags):
    attributes = "" if as_elements else " ".join(f'P:{name}="{value}"' for name, value in tags.items())
    elements = "".join(f"<P:{name}>{value}</P:{name}>" for name, value in tags.items()) if as_elements else ""
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<r:Description xmlns:P="http://ns.google.com/photos/1.0/panorama/" {attributes}>{elements}'
        '</r:Description></r:RDF></x:xmpmeta><?xpacket end="w"?>\0'
    ).encode()


def crop_tags(full_width, left, top, width, height):
    return {
        "FullPanoWidthPixels": full_width,
        "FullPanoHeightPixels": full_width // 2,
        "CroppedAreaLeftPixels": left,
        "CroppedAreaTopPixels": top,
        "CroppedAreaImageWidthPixels": width,
        "CroppedAreaImageHeightPixels": height,
    }


def square(east_m, north_m, half_m):
    """A GeoJSON ring in the town."""
    corners = ((-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1))
    return [list(DATUM.to_geodetic(east_m + half_m * x, north_m + half_m * y))[::-1] for x, y in corners]


def feature(name, coordinates, kind="Polygon"):
    return {
        "type": "Feature",
        "properties": {"Name": name},
        "geometry": {"type": kind, "coordinates": coordinates},
    }
