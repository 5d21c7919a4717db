"""The commands. Each imports what it needs when it runs, which keeps `--help` quick."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from panoloc_core import __version__
from panoloc_core.cli import options as opt
from panoloc_core.cli.show import show_bench, show_metrics
from panoloc_core.cli.train import train_app
from panoloc_core.config import DEFAULT_MODEL, BuildConfig, LocalFeatures, Precision, load_config
from panoloc_core.errors import PanolocError

app = Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
map_app = Typer(no_args_is_help=True, help="Make maps.")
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


@map_app.command()
def build(
    panoramas: opt.Panoramas,
    out: Annotated[Path, Option(help="The map's folder: new, empty, or a map to replace.")],
    positions: opt.Positions = None,
    model: opt.Model = DEFAULT_MODEL,
    pooling: opt.Pooling = None,
    views: Annotated[int, Option(help="4, 8 or 12 gnomonic views; 0 takes sliding windows.")] = 0,
    keypoints: Annotated[
        LocalFeatures | None, Option(help="By default aliked if it can be had, and else sift.")
    ] = None,
    gnss_sigma: Annotated[
        float, Option(help="Metres by which the positions may be off together, along one axis.")
    ] = 2.0,
    device: opt.Device = "auto",
    precision: Annotated[Precision, Option(help="Arithmetic of the networks on a CPU.")] = "int8",
    trust_headings: Annotated[
        bool, Option("--trust-headings", help="Believe headings that are all the same, or 0.")
    ] = False,
    seed: Annotated[int, Option(help="Seed of everything that is fitted to the map.")] = 0,
    threads: opt.Threads = None,
) -> None:
    """Build a map. Run it again to resume a build that was stopped."""
    from panoloc_core.mapping.build import build_map

    config = BuildConfig(
        model=model,
        pooling=pooling,
        views=views,  # type: ignore[arg-type]  # BuildConfig refuses other numbers
        keypoints=keypoints,
        gnss_sigma_m=gnss_sigma,
        device=device,
        precision=precision,
        trust_headings=trust_headings,
        seed=seed,
        threads=threads or 0,
    )
    built = build_map(panoramas, out, positions, config)
    megabytes = sum(file.stat().st_size for file in built.folder.iterdir()) / 1e6
    print(
        f"Built {out}: {len(built.places)} panoramas, {len(built.meta.skipped)} skipped, {megabytes:.0f} MB"
    )
    print(f"Landmarks: {built.meta.keypoints}; {len(built.meta.suspects)} poses are suspect")
    print(f"Datum: {built.datum.latitude:.8f}, {built.datum.longitude:.8f}")


@app.command()
def localize(
    map_path: opt.MapPath,
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Images, folders, tables of images, videos or bags.")
    ],
    out: Annotated[Path, Option(help="The table of fixes to write.")],
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    pitch: opt.Pitch = 0.0,
    roll: opt.Roll = 0.0,
    min_confidence: opt.MinConfidence = None,
    threads: opt.Threads = None,
    runtime: opt.Runtime = None,
    settings: opt.Settings = None,
    cameras: opt.Cameras = None,
    base_frame: opt.BaseFrame = None,
    track: opt.Track = None,
    odometry: opt.Odometry = None,
    gnss_topic: opt.GnssTopic = None,
) -> None:
    """Give each frame a position, heading, sigma and confidence."""
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.localize.localizer import Localizer
    from panoloc_core.localize.output import write_fixes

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
    counts = write_fixes(out, localizer.localize_all(frames), localizer.map.datum)
    unusable = f", {counts['unusable']} could not be used" if counts["unusable"] else ""
    print(f"Wrote {out}: {counts['fix']} of {counts.total()} frames have a fix{unusable}")


@app.command("eval")
def evaluate(
    map_path: opt.MapPath,
    truth: Annotated[Path, Argument(help="A bag, or a table of image, latitude, longitude and heading.")],
    out: Annotated[Path, Option(help="Folder for report.html, metrics.json and fixes.csv.")],
    off_map: Annotated[Path | None, Option(help="Frames from places that the map does not cover.")] = None,
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    pitch: opt.Pitch = 0.0,
    roll: opt.Roll = 0.0,
    min_confidence: opt.MinConfidence = None,
    threads: opt.Threads = None,
    runtime: opt.Runtime = None,
    settings: opt.Settings = None,
    cameras: opt.Cameras = None,
    base_frame: opt.BaseFrame = None,
    track: opt.Track = None,
    odometry: opt.Odometry = None,
    gnss_topic: opt.GnssTopic = None,
    truth_topic: opt.TruthTopic = None,
) -> None:
    """Measure a map on frames whose positions are known."""
    from panoloc_core.evaluate import run
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.localize.localizer import Localizer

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
    show_metrics(run.evaluate(localizer, reader, truth, off_map, out, truth_topic), out / run.REPORT)


@app.command()
def export(
    map_path: opt.MapPath,
    out: Annotated[Path | None, Option(help="Folder for the files. By default MAP/export.")] = None,
    tensorrt: Annotated[bool, Option("--tensorrt", help="Also compile them for this machine's GPU.")] = False,
) -> None:
    """Write every model that the vehicle runs as fp16 ONNX."""
    from panoloc_core.maps.map import Map
    from panoloc_core.train.deploy import export_map

    for path, state in export_map(Map.open(map_path), out or map_path / "export", tensorrt).items():
        print(f"Wrote {path}: {path.stat().st_size / 1e6:.1f} MB, {state}")


@app.command()
def bench(
    map_path: opt.MapPath,
    frames: Annotated[Path, Argument(metavar="INPUT", help="Frames. A table with positions adds accuracy.")],
    panoramas: Annotated[Path | None, Option(help="The map's panoramas, if they have moved.")] = None,
    model: Annotated[str | None, Option(help="The map's weights, if they have moved.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    hfov: opt.Hfov = None,
    camera_info: opt.CameraInfo = None,
    threads: opt.Threads = None,
) -> None:
    """Time building and localizing beside DINOv2 + VLAD on 8 views in plain PyTorch."""
    from panoloc_core.bench import run
    from panoloc_core.inputs.frames import CameraOptions, FrameReader
    from panoloc_core.maps.map import Map

    reader = FrameReader(CameraOptions(hfov, camera_info))
    figures = run.bench(
        Map.open(map_path), reader, frames, load_config(None, threads=threads), panoramas, model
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
