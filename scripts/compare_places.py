"""Lyu's table 5.3 on walks along one route, each a folder of frames, cut into places of equal length.

    python scripts/compare_places.py pixels WALK...     a third of all frames is held out, at random
    python scripts/compare_places.py features WALK...   the first walk trains, and each other one tests

All methods share the encoder and its start, the batches, the rate and the number of steps. As in the
thesis, a frame counts for the likeliest of the places, however likely "none" is.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
import typer
from torch.nn import functional

from panoloc_core.config import PlaceConfig, PlaceInput
from panoloc_core.inputs.masks import require_images
from panoloc_core.train import vae
from panoloc_core.train.division import divide
from panoloc_core.train.loop import run_steps, seeded
from panoloc_core.train.observations import Describer, Images, pixels_of
from panoloc_core.train.places import held_out
from panoloc_core.train.vae_start import started

PLACES = 7


def walks(*folders):
    frames = [require_images(folder) for folder in folders]
    labels = [str(number * PLACES // len(walk)) for walk in frames for number in range(len(walk))]
    unknown = np.full((len(labels), 3), np.nan)
    images = Images([path for walk in frames for path in walk], labels, unknown, unknown[:, 0])
    return images, divide(unknown, labels)


def center_triplet(distances, labels):
    """Equation 4.6."""
    own = distances.gather(1, labels[:, None])[:, 0]
    others = (distances.sum(1) - own) / (distances.shape[1] - 1)
    return functional.relu(own - others + vae.TRIPLET_MARGIN).mean()


def baseline(method, seen, division, config, work):
    """Gives the function from observations to each place's score."""
    batches = vae.Batches(seen, division, config)
    with seeded(config.seed):
        model = started("mixture", seen, batches.labels, PLACES, config.seed)
    model.softmax = torch.nn.Linear(model.latent, PLACES + 1)
    model.softmax.weight.data = model.means.data.clone()

    def loss_of(random):
        batch = batches(random)
        codes = model.encode(batch.inputs)[0]
        terms = {
            "softmax": functional.cross_entropy(model.softmax(codes), batch.labels),
            "center-triplet": center_triplet(torch.cdist(codes, model.means), batch.labels),
        }
        return sum(term for name, term in terms.items() if method in (name, "both"))

    def scores(inputs):
        codes = torch.tensor(vae.encoded(model, inputs))
        return (
            -torch.cdist(codes, model.means) if method == "center-triplet" else model.softmax(codes)
        ).detach()

    run_steps(
        model,
        torch.optim.Adam(model.parameters(), vae.encoder_rate(seen, config)),
        loss_of,
        config,
        work,
        method,
    )
    return scores


def mixture(_, seen, division, config, work):
    model = vae.fit_vae(seen, division, config, work)
    return lambda inputs: vae.mixture_of(model).logits(vae.encoded(model, inputs))


def main(observed: PlaceInput, folders: list[Path], steps: int = 0, seed: int = 0, threads: int = 0):
    config = PlaceConfig(
        steps=steps or (1000 if observed == "pixels" else 100), seed=seed, threads=threads, device="cpu"
    )
    with tempfile.TemporaryDirectory() as work:
        images, division = walks(*folders) if observed == "pixels" else walks(folders[0])
        if observed == "pixels":
            seen, held = pixels_of(images, config.thread_count), held_out(division, 1 / 3, seed)
            seen, tests = seen[~held], {"held out": (seen.inputs[held], division.of[held])}
        else:
            seen, tests = (describe := Describer(Path(work), config))(images, altered=True), {}
            for folder in folders[1:]:
                images, other = walks(folder)
                tests[folder.name] = describe(images, altered=False).inputs, other.of
        print("| Method |", " | ".join(tests), "|")
        for method in ("softmax", "center-triplet", "both", "Center-Triplet-VAE"):
            scores = (mixture if "VAE" in method else baseline)(method, seen, division, config, Path(work))
            shares = (
                (np.asarray(scores(x))[:, :PLACES].argmax(1) == true).mean() for x, true in tests.values()
            )
            print(f"| {method} |", " | ".join(f"{share:.3f}" for share in shares), "|", flush=True)


if __name__ == "__main__":
    typer.run(main)
