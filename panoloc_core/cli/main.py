"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from panoloc_core import __version__
from panoloc_core.cli import options as opt
from panoloc_core.cli.maps import map_app
from panoloc_core.cli.show import show_accuracy, show_bench, show_metrics
from panoloc_core.cli.train import train_app
from panoloc_core.config import BuildConfig, Scheme, load_config
from panoloc_core.errors import PanolocError, about, build_extra

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(map_app, name="map")
app.add_typer(train_app, name="train")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"panoloc {__version__}")
        raise Exit


@app.callback()
def _root(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Tell where a camera is from a map of geo-tagged 360° panoramas."""


@app.command()
def demo(
    out: Annotated[Path, Option(help="Folder for the town, its map and the report.")] = Path("panoloc-demo"),
) -> None:
    """Build the map of a synthetic town, localize a drive through it and write the report."""
    from panoloc_core.demo import run_demo
    from panoloc_core.evaluate.run import REPORT

    show_metrics(run_demo(out), out / REPORT)


@app.command()
def localize(
    map_path: opt.MapPath,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Images, folders, tables of images, videos or bags.")
    ],
    out: Annotated[Path, Option(help="The table of fixes to write.")],
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    pitch: opt.Pitch = None,
    roll: opt.Roll = None,
    min_confidence: opt.MinConfidence = None,
    threads: opt.Threads = None,
    runtime: opt.Runtime = None,
    settings: opt.Settings = None,
    cameras: opt.Cameras = None,
    base_frame: opt.BaseFrame = None,
    track: opt.Track = None,
    odometry: opt.Odometry = None,
    gnss_topic: opt.GnssTopic = None,
    smooth: opt.Smooth = False,
) -> None:
    """Give each frame a position, heading, sigma and confidence."""
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.localizer import Localizer
    from panoloc_core.outputs.table import write_fixes

    config = load_config(
        settings,
        min_confidence=min_confidence,
        threads=threads,
        runtime=runtime,
        cameras=cameras,
        base_frame=base_frame,
        track=track,
        odometry=odometry,
        gnss_topic=gnss_topic,
    )
    localizer = Localizer.open(map_path, config)
    frames = FrameReader(CameraOptions(hfov, camera_info, pitch, roll), config).open(inputs)
    results = localizer.smooth_all(frames) if smooth else localizer.localize_all(frames)
    counts = write_fixes(out, results, localizer.map.datum, smooth)
    unusable = f", {counts['unusable']} could not be used" if counts["unusable"] else ""
    total = counts["fix"] + counts["no_fix"] + counts["unusable"]
    print(f"Wrote {out}: {counts['fix']} of {total} frames have a fix{unusable}")
    if counts["stamped"]:
        print(f"The track is in {out.with_suffix('.tum')} and {out.with_suffix('.geojson')}")


@app.command("eval")
def evaluate(
    map_path: opt.MapPath,
    truth: Annotated[Path, Argument(help="A bag, or a table of image, latitude, longitude and heading.")],
    out: Annotated[Path, Option(help="Folder for report.html, metrics.json and fixes.csv.")],
    off_map: Annotated[Path | None, Option(help="Frames from places that the map does not cover.")] = None,
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    pitch: opt.Pitch = None,
    roll: opt.Roll = None,
    min_confidence: opt.MinConfidence = None,
    threads: opt.Threads = None,
    runtime: opt.Runtime = None,
    settings: opt.Settings = None,
    cameras: opt.Cameras = None,
    base_frame: opt.BaseFrame = None,
    track: opt.Track = None,
    odometry: opt.Odometry = None,
    gnss_topic: opt.GnssTopic = None,
    smooth: opt.Smooth = False,
    truth_topic: opt.TruthTopic = None,
    crs: opt.Crs = "",
) -> None:
    """Measure a map on frames whose positions are known."""
    from panoloc_core.evaluate import run
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.localizer import Localizer

    config = load_config(
        settings,
        min_confidence=min_confidence,
        threads=threads,
        runtime=runtime,
        cameras=cameras,
        base_frame=base_frame,
        track=track,
        odometry=odometry,
        gnss_topic=gnss_topic,
    )
    localizer = Localizer.open(map_path, config)
    reader = FrameReader(CameraOptions(hfov, camera_info, pitch, roll), config)
    metrics = run.evaluate(localizer, reader, truth, off_map, out, truth_topic, smooth, crs)
    show_metrics(metrics, out / run.REPORT)


@app.command()
def calibrate(
    map_path: opt.MapPath,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="One camera's drive, or a few dozen photos, on the map."),
    ],
    out: Annotated[Path, Option(help="The ROS calibration file to write.")],
    threads: opt.Threads = None,
    runtime: opt.Runtime = None,
    settings: opt.Settings = None,
    cameras: opt.Cameras = None,
    base_frame: opt.BaseFrame = None,
    odometry: opt.Odometry = None,
) -> None:
    """Find a camera's lens and tilt, and with odometry its yaw and the odometry's scale."""
    from panoloc_core.calibration import file, sampling, solver
    from panoloc_core.maps.map import Map

    config = load_config(
        settings, threads=threads, runtime=runtime, cameras=cameras, base_frame=base_frame, odometry=odometry
    )
    file.check_target(out)
    map_, samples = Map.open(map_path), sampling.sample_frames(inputs, config)
    with about(inputs[0]):
        found = solver.calibrate_camera(map_, samples, config)
    file.write_calibration(out, found)
    print(*file.summary(found), f"Wrote {out}", sep="\n")


@app.command()
def segment(
    images: Annotated[Path, Argument(help="A folder of images.")],
    out: Annotated[Path, Option(help="Folder for their masks.")],
    segmenter: Annotated[
        str, Option(help="A file from 'train segmenter', or a hub model's NAME[@REVISION] or folder.")
    ] = "default",
    panoramas: opt.Panoramic = False,
    truth: Annotated[Path | None, Option(help="A folder of true masks, to measure against.")] = None,
    labels: Annotated[Scheme, Option(help="The scheme of those.", case_sensitive=False)] = "panoloc",
    device: opt.Device = "auto",
    threads: opt.Threads = None,
) -> None:
    """Label images or panoramas with the seven categories."""
    with build_extra():
        from panoloc_core.train import labelling

    config = BuildConfig(segmenter=segmenter, device=device, threads=threads or 0)
    panoramas = panoramas or labels == "cvrg-pano"
    accuracy = labelling.segment(images, out, panoramas, (truth, labels) if truth else None, config)
    print(f"Wrote the masks to {out}")
    if accuracy:
        show_accuracy(accuracy, labelling.LATITUDES_DEG if panoramas else ())


@app.command()
def render(
    model: Annotated[Path, Argument(help="A file from 'train places --kind holistic --input pixels'.")],
    latitude: Annotated[float, Option(min=-90, max=90)],
    longitude: Annotated[float, Option(min=-180, max=180)],
    heading: Annotated[float, Option(min=-360, max=360, help="Degrees clockwise from north.")],
    out: Annotated[Path, Option(help="The PNG file to write.")],
) -> None:
    """Draw what a holistic place model expects to see from a pose."""
    with build_extra():
        from PIL import Image

        from panoloc_core.geometry.geodesy import to_ecef
        from panoloc_core.train.place_file import PlaceFile
        from panoloc_core.train.sheets import check_sheet, write_picture

    check_sheet(out)
    file = PlaceFile.read(model)
    with about(model):
        write_picture(out, Image.fromarray(file.render(to_ecef(latitude, longitude), heading)))
    print(f"Wrote {out}")


@app.command()
def export(
    source: Annotated[Path, Argument(metavar="MAP", help="A map, or a UNet from 'train segmenter'.")],
    out: Annotated[Path | None, Option(help="Folder for the files. By default MAP/export.")] = None,
    tensorrt: Annotated[bool, Option("--tensorrt", help="Also compile them for this machine's GPU.")] = False,
) -> None:
    """Write every model that the vehicle runs as fp16 ONNX."""
    from panoloc_core.maps.map import Map
    from panoloc_core.maps.models import model_files
    from panoloc_core.train.deploy import export_models

    if source.suffix.lower() == ".safetensors":
        with build_extra():
            from panoloc_core.train.export import unet_files

        models, out = [unet_files(source)], out or source.with_suffix(".export")
    else:
        models, out = model_files(Map.open(source)), out or source / "export"
    for path, state in export_models(models, out, tensorrt).items():
        print(f"Wrote {path}: {path.stat().st_size / 1e6:.1f} MB, {state}")


@app.command()
def bench(
    map_path: opt.MapPath,
    frames: Annotated[Path, Argument(metavar="INPUT", help="Frames. A table with positions adds accuracy.")],
    panoramas: Annotated[Path | None, Option(help="The map's panoramas, if they have moved.")] = None,
    model: Annotated[str | None, Option(help="The map's weights, if they have moved.")] = None,
    drive: Annotated[Path | None, Option(help="A sequence to track. By default INPUT, if it is one.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    threads: opt.Threads = None,
    crs: opt.Crs = "",
) -> None:
    """Time building and localizing beside DINOv2 + VLAD, alone and with ALIKED and PnP, in plain PyTorch."""
    from panoloc_core.bench import run
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.maps.map import Map

    reader = FrameReader(CameraOptions(hfov, camera_info))
    figures = run.bench(
        Map.open(map_path), reader, frames, load_config(None, threads=threads), panoramas, model, drive, crs
    )
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        show_bench(figures)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("panoloc_core").setLevel(logging.INFO)
    try:
        app(prog_name="panoloc")
    except (PanolocError, OSError) as error:
        sys.exit(f"error: {error}")
