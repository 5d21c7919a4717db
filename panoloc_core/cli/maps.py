"""The `panoloc map` commands."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from panoloc_core.cli import options as opt
from panoloc_core.config import DEFAULT_MODEL, BuildConfig, Config, LocalFeatures, Precision

if TYPE_CHECKING:
    from panoloc_core.maps.map import Map

map_app = Typer(no_args_is_help=True, help="Fetch, build, extend and check maps.")

_PANORAMAX = "https://api.panoramax.xyz/api"
_CREDITS_SHOWN = 20


def _recording(text: str) -> object:
    return Option(help=text, rich_help_panel="Videos and bags", show_default=False)


Source = Annotated[Path, Argument(help="A folder of equirectangular panoramas, a 360° video, or a bag.")]
Poses = Annotated[
    Path | None, Option(help="A table of poses, or a video's GPX track. By default the one that lies there.")
]
TrustHeadings = Annotated[
    bool, Option("--trust-headings", help="Believe headings that are all the same, or 0.")
]
GnssSigma = Annotated[
    float | None,
    Option(
        help="Metres by which the positions may be off together, along one axis. "
        "By default each one's recorded accuracy, or 2."
    ),
]
Spacing = Annotated[float, _recording("Metres between the frames that are taken. By default 6.")]
VideoStart = Annotated[str, _recording("When the video begins: a time, or seconds after the track does.")]
Topic = Annotated[str, _recording("The bag's topic of panoramas, if it has several.")]
GnssTopic = Annotated[str, _recording("The bag's NavSatFix topic, if it has several.")]


@map_app.command()
def fetch(
    bbox: Annotated[str, Option(metavar="WEST,SOUTH,EAST,NORTH", help="The area, in degrees.")],
    out: Annotated[Path, Option(help="Folder for the panoramas and their positions.csv.")],
    spacing: Annotated[float, Option(help="The least distance between panoramas, in metres.")] = 6.0,
    server: Annotated[str, Option(help="A Panoramax API. The default searches them all.")] = _PANORAMAX,
) -> None:
    """Download openly licensed panoramas from Panoramax. Run it again to resume."""
    from panoloc_core.mapping.fetch import fetch_panoramas, parse_box

    done = fetch_panoramas(parse_box(bbox), out, server, spacing)
    print(f"{out} holds {done.total} panoramas, of which {done.downloaded} are new")
    if done.failed or done.not_open:
        print(f"Left out: {done.failed} that failed, and {done.not_open} without an open licence")


@map_app.command()
def build(
    panoramas: Source,
    out: Annotated[Path, Option(help="The map's folder: new, empty, or a map to replace.")],
    positions: Poses = None,
    datum: opt.Datum = None,
    crs: opt.Crs = "",
    model: opt.Model = DEFAULT_MODEL,
    pooling: opt.Pooling = None,
    views: Annotated[int, Option(help="4, 8 or 12 gnomonic views; 0 takes sliding windows.")] = 0,
    keypoints: Annotated[
        LocalFeatures | None, Option(help="By default aliked if it can be had, and else sift.")
    ] = None,
    segmenter: Annotated[str, Option(help="A file from 'train segmenter', or none.")] = "default",
    depth_head: Annotated[
        Path | None, Option(help="A file from 'train depth'. By default one is fitted to the map.")
    ] = None,
    encoder: Annotated[
        list[Path] | None, Option(help="A file from 'train simclr': one for masks, one for depth.")
    ] = None,
    places: opt.Places = None,
    place_model: Annotated[
        Path | None, Option(help="A file from 'train places'. By default one is fitted to the map.")
    ] = None,
    gnss_sigma: GnssSigma = None,
    device: opt.Device = "auto",
    precision: Annotated[Precision, Option(help="Arithmetic of the networks on a CPU.")] = "int8",
    trust_headings: TrustHeadings = False,
    seed: Annotated[int, Option(help="Seed of everything that is fitted to the map.")] = 0,
    threads: opt.BuildThreads = 0,
    ray: Annotated[str, Option(metavar="ADDRESS", help="A Ray cluster to describe the panoramas on.")] = "",
    spacing: Spacing = 6.0,
    video_start: VideoStart = "",
    camera: Topic = "",
    gnss_topic: GnssTopic = "",
) -> None:
    """Build a map. Run it again to resume a build that was stopped."""
    from panoloc_core.mapping.build import build_map

    config = BuildConfig(
        datum=datum,  # type: ignore[arg-type]  # BuildConfig reads the text
        crs=crs,
        model=model,
        pooling=pooling,
        views=views,  # type: ignore[arg-type]  # BuildConfig refuses other numbers
        keypoints=keypoints,
        segmenter=segmenter,
        depth_head=depth_head,
        encoders=tuple(encoder or ()),
        places=places,
        place_model=place_model,
        gnss_sigma_m=gnss_sigma,
        device=device,
        precision=precision,
        trust_headings=trust_headings,
        seed=seed,
        threads=threads,
        ray=ray,
        spacing_m=spacing,
        video_start=video_start,
        camera=camera,
        gnss_topic=gnss_topic,
    )
    built = build_map(panoramas, out, positions, config)
    print(f"Built {out}", *describe(built), sep="\n")


@map_app.command()
def add(
    map_path: opt.MapPath,
    panoramas: Source,
    positions: Poses = None,
    crs: opt.Crs = "",
    replace: Annotated[
        bool, Option("--replace", help="Replace panoramas of the same name even if they lie elsewhere.")
    ] = False,
    gnss_sigma: GnssSigma = None,
    trust_headings: TrustHeadings = False,
    threads: opt.BuildThreads = 0,
    spacing: Spacing = 6.0,
    video_start: VideoStart = "",
    camera: Topic = "",
    gnss_topic: GnssTopic = "",
) -> None:
    """Add panoramas to a map, or replace those of the same name. Running nodes change over by themselves."""
    from panoloc_core.mapping.add import add_panoramas

    config = BuildConfig(
        crs=crs,
        gnss_sigma_m=gnss_sigma,
        trust_headings=trust_headings,
        threads=threads,
        spacing_m=spacing,
        video_start=video_start,
        camera=camera,
        gnss_topic=gnss_topic,
    )
    change = add_panoramas(map_path, panoramas, positions, config, replace)
    print(f"{map_path}:", ", ".join(f"{count} {what}" for what, count in vars(change).items()))


@map_app.command()
def check(
    map_path: opt.MapPath,
    out: Annotated[Path | None, Option(help="The page to write. By default MAP/check.html.")] = None,
    threads: opt.BuildThreads = 0,
) -> None:
    """Verify every checksum; draw coverage, gaps, suspect poses, look-alikes and the accuracy to expect."""
    from panoloc_core.mapping.check import check_map

    out = out / "check.html" if out and (out.is_dir() or not out.suffix) else out or map_path / "check.html"
    found = check_map(map_path, out, Config(threads=threads))
    print(
        f"Every checksum holds. Panoramas: {len(found.map.database)}; suspect: {len(found.map.meta.suspects)}"
    )
    print(f"Gaps: {len(found.gaps)}; pairs of look-alike places: {len(found.twins)}")
    for note in found.map.notes:
        print(note)
    if found.accuracy:
        line = "On {views} views left out: {within_10_m:.0%} within 10 m, {share_answered:.0%} with a fix"
        print(line.format(**found.accuracy))
    print(f"Report: {out}")


@map_app.command()
def info(map_path: opt.MapPath) -> None:
    """Say what a map holds, with the authors and licences of its panoramas and models."""
    from panoloc_core.maps.map import Map

    print(*describe(Map.open(map_path)), sep="\n")


def describe(map_: "Map") -> Iterator[str]:
    meta, megabytes = map_.meta, sum(file.stat().st_size for file in map_.folder.iterdir()) / 1e6
    yield f"{len(meta.names)} panoramas, {len(meta.skipped)} skipped, {megabytes:.0f} MB"
    yield f"Datum: {map_.datum.latitude:.8f}, {map_.datum.longitude:.8f}"
    east_m, north_m = (one.max() - one.min() for one in map_.datum.to_enu(map_.database.ecef_m).T)
    yield f"Extent: {east_m:.0f} by {north_m:.0f} m; spacing {median(map_.database.poses['spacing_m']):.1f} m"
    yield f"Descriptor: {meta.model}, {meta.precision}"
    yield f"Landmarks: {meta.keypoints or 'none'}; suspect poses: {len(meta.suspects)}"
    yield from map_.notes
    if scenery := meta.scenery:
        weights = ", ".join(f"{name} {weight:g}" for name, weight in scenery.weights.items())
        yield f"Segmenter: {scenery.segmenter or 'none'}{', masking traffic' * bool(scenery.segmenter)}"
        yield f"Weights of the scores, beside the tokens' 1: {weights}"
    if meta.placing:
        yield f"Places: {len(meta.placing.names)}"
    for licence in dict.fromkeys(meta.licences.values()):
        models = ", ".join(name for name, one in meta.licences.items() if one == licence)
        yield f"Licence of {models}: {licence}"
    counts = (
        Counter(meta.credits[one] for one in map_.database.poses["credit"].tolist())
        if meta.credits
        else Counter()
    )
    counts.pop(("", ""), None)
    for (author, licence), count in counts.most_common(_CREDITS_SHOWN):
        yield f"{count} panoramas by {author or 'an unknown author'}, under {licence or 'an unknown licence'}"
    if len(counts) > _CREDITS_SHOWN:
        yield f"{map_.folder / 'meta.json'} has {len(counts) - _CREDITS_SHOWN} more credits"
