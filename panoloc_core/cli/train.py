"""The `panoloc train` commands."""

import io
import logging
import os
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from panoloc_core.cli import options as opt
from panoloc_core.config import (
    DEFAULT_MODEL,
    Backbone,
    EncoderPreset,
    Layers,
    Modality,
    PlaceConfig,
    PlaceInput,
    PlaceModel,
    SegmenterConfig,
    SegmenterKind,
    StepConfig,
    TrainConfig,
)
from panoloc_core.errors import PanolocError, build_extra

train_app = Typer(no_args_is_help=True, help="Train models.")

Out = Annotated[Path, Option(help="The .safetensors file to write.")]
Steps = Annotated[int, Option(help="Batches to train on.")]
Init = Annotated[Path | None, Option(help="A trained file to go on from.")]
Seed = Annotated[int, Option(help="The same input, seed and CPU give the same file.")]
Licence = Annotated[str, Option(help="A licence that 'map info' states for maps with this model.")]
Unit = Annotated[float, Option(min=1e-9, help="Metres in one step of a 16-bit depth image.")]
Schemes = Annotated[
    list[str] | None,
    Option("--labels", help="panoloc (default), camvid, cityscapes or cvrg-pano: once, or for each set."),
]


@train_app.callback()
def _speak_once(context: Context) -> None:
    if os.environ.get("RANK", "0") != "0":  # one of torchrun's later processes
        logging.getLogger("panoloc_core").setLevel(logging.ERROR)
        context.with_resource(redirect_stdout(io.StringIO()))


@train_app.command()
def descriptor(
    panoramas: opt.Panoramas,
    out: Annotated[Path, Option(help="The .safetensors file to write, for 'map build --model'.")],
    positions: opt.Positions = None,
    datum: opt.Datum = None,
    crs: opt.Crs = "",
    model: opt.Model = DEFAULT_MODEL,
    pooling: opt.Pooling = None,
    layers: Annotated[
        Layers, Option(help="What is trained. auto is a CNN's last stage on a GPU, and else the head alone.")
    ] = "auto",
    epochs: Annotated[int, Option(help="Passes over the views. NetVLAD's four generations share them.")] = 4,
    views_per_panorama: Annotated[int, Option(help="Altered views, which are the training queries.")] = 3,
    device: opt.Device = "auto",
    seed: Annotated[int, Option(help="Seed of the views and their order.")] = 0,
    threads: opt.BuildThreads = 0,
) -> None:
    """Train a descriptor on geo-tagged panoramas. Run it again to resume."""
    config = TrainConfig(
        datum=datum,  # type: ignore[arg-type]  # the config reads the text
        crs=crs,
        model=model,
        pooling=pooling,
        layers=layers,
        epochs=epochs,
        views_per_panorama=views_per_panorama,
        device=device,
        seed=seed,
        threads=threads,
    )
    with build_extra():
        from panoloc_core.train.descriptor import train_descriptor

    found = train_descriptor(panoramas, out, positions, config)
    end = "which is kept" if found.epochs is None else f"{found.recall:.3f} after {found.epochs} epochs"
    print(f"Wrote {out}. Recall on the streets left out: {found.first_recall:.3f} at the start, {end}")


@train_app.command()
def segmenter(
    images: Annotated[list[Path], Option(help="A folder of images. Repeat it, with --masks, for more sets.")],
    masks: Annotated[list[Path], Option(help="The folder of their masks, with the same names.")],
    out: Out,
    schemes: Schemes = None,
    panoramas: opt.Panoramic = False,
    kind: Annotated[SegmenterKind, Option(help="A head on the backbone's tokens, or a UNet.")] = "head",
    backbone: Annotated[Backbone, Option(help="Whose tokens a head reads.")] = DEFAULT_MODEL,
    init: Init = None,
    steps: Steps = 2000,
    batch: Annotated[int, Option(help="Images in a batch; 0 is 8 for a head, and 2 for a UNet.")] = 0,
    crops: Annotated[int, Option(help="Crops of each image, for the head.")] = 6,
    width: Annotated[int, Option(help="Channels of a UNet's first level; the usual UNet has 64.")] = 16,
    height: Annotated[int, Option(help="Height of a UNet's images, which are twice as wide.")] = 256,
    licence: Licence = "",
    device: opt.Device = "auto",
    seed: Seed = 0,
    threads: opt.BuildThreads = 0,
) -> None:
    """Train a segmenter of the seven categories. Run it again to resume."""
    config = SegmenterConfig(
        kind=kind,
        backbone=backbone,
        batch=batch,
        crops=crops,
        width=width,
        height=height,
        init=init,
        steps=steps,
        licence=licence,
        device=device,
        seed=seed,
        threads=threads,
    )
    if len(images) != len(masks):
        raise PanolocError("each --images needs its --masks")
    with build_extra():
        from panoloc_core.train.segmenter import DataSet, train_segmenter

    sets = [
        DataSet(pictures, truths, scheme, panoramas or scheme == "cvrg-pano")
        for pictures, truths, scheme in zip(images, masks, opt.schemes(schemes, len(images)), strict=True)
    ]
    loss = train_segmenter(sets, out, config)
    print(f"Wrote {out}. The last loss was {loss:.3f}; 'panoloc segment --truth' measures it")


@train_app.command()
def depth(
    images: Annotated[Path, Argument(help="A folder of images.")],
    out: Out,
    depths: Annotated[Path | None, Option(help="The folder of their depth images.")] = None,
    unit: Unit = 0.001,
    teacher: Annotated[
        str | None, Option(help="Or a depth model: its NAME[@REVISION] on the hub, or its folder.")
    ] = None,
    panoramas: opt.Panoramic = False,
    licence: Licence = "",
    device: opt.Device = "auto",
    seed: Seed = 0,
    threads: opt.BuildThreads = 0,
) -> None:
    """Fit a depth head on the backbone's tokens, for 'map build --depth-head'."""
    config = StepConfig(licence=licence, device=device, seed=seed, threads=threads)
    if bool(depths) == bool(teacher):
        raise PanolocError("pass either --depths or --teacher")
    if teacher and panoramas:
        raise PanolocError("a teacher takes perspective images, not panoramas")
    with build_extra():
        from panoloc_core.train.depth import train_depth

    factor = train_depth(images, (depths, unit) if depths else str(teacher), panoramas, out, config)
    print(f"Wrote {out}. On images left out, the median depth is off by a factor of {factor:.2f}")


@train_app.command()
def simclr(
    modality: Annotated[Modality, Argument(help="semantic for masks, or depth.")],
    sources: Annotated[
        list[Path], Argument(help="Folders of masks or depth images, or tables with 'image' and 'pair'.")
    ],
    out: Out,
    schemes: Schemes = None,
    unit: Unit = 0.001,
    preset: Annotated[EncoderPreset | None, Option(help="slim (default), or the thesis's ResNet-18.")] = None,
    init: Init = None,
    steps: Steps = 2000,
    licence: Licence = "",
    device: opt.Device = "auto",
    seed: Seed = 0,
    threads: opt.BuildThreads = 0,
) -> None:
    """Train an encoder of masks or of depth, for 'map build --encoder'. Run it again to resume."""
    config = StepConfig(init=init, steps=steps, licence=licence, device=device, seed=seed, threads=threads)
    with build_extra():
        from panoloc_core.train.simclr import Source, train_simclr

    found = [Source(*one, unit) for one in zip(sources, opt.schemes(schemes, len(sources)), strict=True)]
    print(f"Wrote {out}. The last loss was {train_simclr(modality, found, out, preset, config):.3f}")


@train_app.command()
def places(
    sources: Annotated[list[Path], Argument(help="A map; or tables or folders of posed or labelled images.")],
    out: Out,
    kind: Annotated[
        PlaceModel, Option(help="Center-Triplet-VAE with a Gaussian mixture, Triplet-VAE, or holistic VAE.")
    ] = "mixture",
    input_: Annotated[PlaceInput, Option("--input", help="Descriptors, or 64x64 pixels.")] = "features",
    places: opt.Places = None,
    datum: opt.Datum = None,
    crs: opt.Crs = "",
    held_out: Annotated[float, Option(help="Share of the images that tests and calibrates it.")] = 0.2,
    steps: Annotated[
        int | None, Option(help="Batches. By default 1000, or 100 to classify features.")
    ] = None,
    licence: Licence = "",
    device: opt.Device = "auto",
    seed: Seed = 0,
    threads: opt.BuildThreads = 0,
) -> None:
    """Train a place model, for 'map build --place-model' or 'render'. Run it again to resume."""
    if steps is None:
        steps = 100 if input_ == "features" and kind != "holistic" else 1000
    config = PlaceConfig(
        kind=kind,
        input=input_,
        places=places,
        datum=datum,  # type: ignore[arg-type]  # the config reads the text
        crs=crs,
        held_out=held_out,
        steps=steps,
        licence=licence,
        device=device,
        seed=seed,
        threads=threads,
    )
    with build_extra():
        from panoloc_core.train.places import train_places

    figures = train_places(sources, out, config)
    pictures = f" and {out.with_suffix('.png')}" * (input_ == "pixels")
    print(f"Wrote {out}{pictures}: {figures.pop('places'):.0f} places")
    for name, value in figures.items():
        print(f"Held out, {name.replace('_', ' ')}: {value:.3f}")
