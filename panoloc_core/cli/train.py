"""The `panoloc train` commands."""

from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from panoloc_core.cli import options as opt
from panoloc_core.config import DEFAULT_MODEL, Layers, TrainConfig
from panoloc_core.errors import build_extra

train_app = Typer(no_args_is_help=True, help="Train models.")


@train_app.command()
def descriptor(
    panoramas: opt.Panoramas,
    out: Annotated[Path, Option(help="The .safetensors file to write, for 'map build --model'.")],
    positions: opt.Positions = None,
    model: opt.Model = DEFAULT_MODEL,
    pooling: opt.Pooling = None,
    layers: Annotated[
        Layers, Option(help="What is trained. auto is a CNN's last stage on a GPU, and else the head alone.")
    ] = "auto",
    epochs: Annotated[int, Option(help="Passes over the views. NetVLAD's four generations share them.")] = 4,
    views_per_panorama: Annotated[int, Option(help="Altered views, which are the training queries.")] = 3,
    device: opt.Device = "auto",
    seed: Annotated[int, Option(help="Seed of the views and their order.")] = 0,
    threads: opt.Threads = None,
) -> None:
    """Train a descriptor on geo-tagged panoramas. Run it again to resume."""
    config = TrainConfig(
        model=model,
        pooling=pooling,
        layers=layers,
        epochs=epochs,
        views_per_panorama=views_per_panorama,
        device=device,
        seed=seed,
        threads=threads or 0,
    )
    with build_extra():
        from panoloc_core.train.descriptor import train_descriptor

    recalls = train_descriptor(panoramas, out, positions, config)
    best = recalls.index(max(recalls))
    outcome = f"{recalls[best]:.3f} after {best - 1} epochs" if best else "nothing did better, so it is kept"
    print(f"Wrote {out}. Recall on the streets left out: {recalls[0]:.3f} at the start, {outcome}")
