"""The `panoloc map` commands."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from panoloc_core.cli import options as opt
from panoloc_core.config import DEFAULT_MODEL, BuildConfig, LocalFeatures, Precision

if TYPE_CHECKING:
    from panoloc_core.maps.map import Map

map_app = Typer(no_args_is_help=True, help="Make maps.")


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
    segmenter: Annotated[
        str, Option(help="A file from 'train segmenter', or none. The default is for non-commercial use.")
    ] = "default",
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
        threads=threads or 0,
    )
    built = build_map(panoramas, out, positions, config)
    print(f"Built {out}", *describe(built), sep="\n")


@map_app.command()
def info(map_path: opt.MapPath) -> None:
    """Say what a map holds, and the licences of its trained models."""
    from panoloc_core.maps.map import Map

    print(*describe(Map.open(map_path)), sep="\n")


def describe(map_: "Map") -> Iterator[str]:
    meta, megabytes = map_.meta, sum(file.stat().st_size for file in map_.folder.iterdir()) / 1e6
    yield f"{len(meta.names)} panoramas, {len(meta.skipped)} skipped, {megabytes:.0f} MB"
    yield f"Datum: {map_.datum.latitude:.8f}, {map_.datum.longitude:.8f}"
    yield f"Descriptor: {meta.model}, {meta.precision}"
    yield f"Landmarks: {meta.keypoints or 'none'}; {len(meta.suspects)} poses are suspect"
    if scenery := meta.scenery:
        weights = ", ".join(f"{name} {weight:g}" for name, weight in scenery.weights.items())
        yield f"Segmenter: {scenery.segmenter or 'none'}; weights of the scores: {weights}"
    if meta.placing:
        yield f"Places: {len(meta.placing.names)}"
    for licence in dict.fromkeys(meta.licences.values()):
        models = ", ".join(name for name, one in meta.licences.items() if one == licence)
        yield f"Licence of {models}: {licence}"
