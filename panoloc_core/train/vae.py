"""Training Lyu's three place models, with the settings of the thesis's chapter 5."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor
from torch.nn import functional

from panoloc_core.arrays import Array
from panoloc_core.config import PlaceConfig
from panoloc_core.maps.cells import Mixture, density_terms, log_densities
from panoloc_core.nets.vae import Vae
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train import vae_losses as losses
from panoloc_core.train.division import Division
from panoloc_core.train.loop import run_steps, seeded
from panoloc_core.train.observations import Observations
from panoloc_core.train.vae_batches import Batch, Batches, pose_features
from panoloc_core.train.vae_start import started, strangers

RATE = 1e-3
_GENTLE_RATE = 2e-4  # for a classifier of descriptors, which starts near its best
TRIPLET_WEIGHT, TRIPLET_MARGIN = 0.05, 5.0  # table 5.1
MIXTURE_WEIGHT = 0.02  # section 5.2.3
HOLISTIC_WEIGHT, PLACE_SIGMA = 0.002, 0.01  # table 5.4
_POSITIVE_M, _NEGATIVE_M, _GEOGRAPHIC_MARGIN = 10.0, 50.0, 1.0


def encoder_rate(seen: Observations, config: PlaceConfig) -> float:
    return _GENTLE_RATE if seen.inputs.ndim == 2 and config.kind != "holistic" else RATE


def fit_vae(seen: Observations, division: Division, config: PlaceConfig, work: Path) -> Vae:
    batches = Batches(seen, division, config)
    with seeded(config.seed), limit_threads(config.thread_count):
        model = started(config.kind, seen, batches.labels, len(division.names), config.seed).to(
            batches.device
        )
    loss_of = {"triplet": _triplet_loss, "holistic": _holistic_loss}.get(
        config.kind, _mixture_loss(division.weak)
    )
    parts: list[dict[str, Any]] = [
        {"params": model.decoder.parameters(), "lr": RATE},
        {"params": [*model.encoder.parameters(), model.means, model.log_variances]},
    ]
    optimizer = torch.optim.Adam(parts, encoder_rate(seen, config))
    data = [zlib.crc32(np.ascontiguousarray(one).data) for one in (seen.inputs, seen.ecef_m, batches.labels)]
    run_steps(model, optimizer, lambda random: loss_of(model, batches(random)), config, work, data)
    _settle(model.cpu(), seen, division, batches.labels)
    return model


def _reconstruction(model: Vae, codes: Tensor, batch: Batch) -> Tensor:
    """The mean square on a scale of -1 to 1, or the squared distance of descriptors."""
    errors = (model.decoder.forward(codes) - batch.targets) ** 2
    return errors.mean() / 127.5**2 if errors.ndim > 2 else errors.sum(1).mean()


def _standard(like: Tensor) -> losses.Gaussian:
    return torch.zeros_like(like), torch.zeros_like(like)


def _triplet_loss(model: Vae, batch: Batch) -> Tensor:
    """Equation 5.2."""
    posterior, same = model.encode(batch.inputs)[:2], batch.labels[:, None] == batch.labels
    apart = losses.triplet(losses.symmetric_kls(posterior), same, ~same, TRIPLET_MARGIN)
    prior = losses.kl(posterior, _standard(posterior[0])).mean() / model.latent
    return _reconstruction(model, losses.sampled(posterior), batch) + TRIPLET_WEIGHT * (prior + apart)


def _mixture_loss(weak: bool) -> Callable[[Vae, Batch], Tensor]:
    """Equation 4.22. With positions alone, the place is drawn from what they allow, and 4.27 is added."""

    def loss(model: Vae, batch: Batch) -> Tensor:
        posterior = model.encode(batch.inputs)[:2]
        codes, prior = (
            losses.sampled(posterior),
            (model.means[batch.labels], model.log_variances[batch.labels]),
        )
        logits: Tensor = log_densities(codes, density_terms(model.means, model.log_variances))  # type: ignore[arg-type, assignment]
        terms = losses.kl(posterior, prior).mean() / model.latent + functional.cross_entropy(
            logits, batch.labels
        )
        if weak:
            near = (batch.apart_m < _POSITIVE_M).fill_diagonal_(False)
            terms = terms + losses.geographic(
                logits.softmax(1), near, batch.apart_m > _NEGATIVE_M, _GEOGRAPHIC_MARGIN
            )
        return _reconstruction(model, codes, batch) + MIXTURE_WEIGHT * terms

    return loss


def _holistic_loss(model: Vae, batch: Batch) -> Tensor:
    """Equation 4.33. Two things keep the view out of the latent variables, so that the pose has to give it.

    A place's r is the mean over its images, and half of the images are drawn with z from its prior.
    """
    assert batch.poses is not None
    mean, log_variance, own = model.encode(batch.inputs, batch.poses)
    same = (batch.labels[:, None] == batch.labels).float().fill_diagonal_(1e-3)
    place = same @ own / same.sum(1, keepdim=True), torch.full_like(own, 2 * np.log(PLACE_SIGMA))
    told = torch.arange(len(mean), device=mean.device)[:, None] % 2
    codes = torch.cat(
        [losses.sampled((mean * told, log_variance * told)), losses.sampled(place), batch.poses], 1
    )
    priors = sum(
        losses.kl(one, _standard(one[0])).mean() / one[0].shape[1] for one in ((mean, log_variance), place)
    )
    return _reconstruction(model, codes, batch) + HOLISTIC_WEIGHT * priors


def encoded(model: Vae, inputs: Array, poses: Array | None = None) -> Array:
    """The means of z, or with `poses`, the holistic model's r."""
    parts = []
    with torch.inference_mode():
        for first in range(0, len(inputs), 512):
            given = (torch.tensor(a[first : first + 512]).float() for a in (inputs, poses) if a is not None)
            parts.append(model.encode(*given)[0 if poses is None else 2].numpy())
    return np.concatenate(parts)


def _settle(model: Vae, seen: Observations, division: Division, labels: Array) -> None:
    """Give each place the Gaussian of its codes, where training has not."""
    kind, pixels = model.settings["kind"], seen.inputs.ndim > 2
    if kind == "mixture" and not pixels:
        return
    poses = (
        pose_features(division.centres_m[labels], seen.ecef_m, seen.headings_deg)
        if kind == "holistic"
        else None
    )
    codes = encoded(model, seen.inputs, poses)
    for place in np.unique(labels) if kind != "mixture" else ():
        model.means.data[place] = torch.tensor(codes[labels == place].mean(axis=0))
    if kind == "triplet":
        scatter = (codes - model.means.data.numpy()[labels]).var(axis=0)
        model.log_variances.data[:] = torch.tensor(np.log(scatter + scatter.mean() + 1e-8))
    if not pixels and kind == "triplet":
        far = encoded(model, strangers(seen.inputs, 500, np.random.default_rng(0)))
        model.means.data[-1] = torch.tensor(far.mean(axis=0))
    elif len(division.names) not in labels:  # nothing showed the background, so it is all places at once
        model.means.data[-1] = torch.tensor(codes.mean(axis=0))
        model.log_variances.data[-1] = (
            torch.tensor(codes.var(axis=0) + 1e-8).log().maximum(model.log_variances.data[0])
        )


def mixture_of(model: Vae, calibration: Array | tuple[float, float] = (1.0, 0.0)) -> Mixture:
    return Mixture(model.means.detach().numpy(), model.log_variances.detach().numpy(), np.array(calibration))


def uncalibrated(model: Vae) -> Array:
    """For descriptors, about what calibration finds on maps that are large enough for it."""
    return np.array([1.0, -2.0 if model.settings["width"] else 0.0])


def calibrated(logits: Array, labels: Array, weights: Array) -> Array:
    """A temperature and the background's prior, from observations that training never saw.

    They are easier than a vehicle's frames, so they may make the model less sure but never surer. The prior
    moves only if some of them are from the background.
    """
    background = np.arange(logits.shape[1]) == logits.shape[1] - 1

    def loss(values: Array) -> float:
        logs = log_softmax(np.exp(values[0]) * logits + values[1] * background, axis=1)
        # A floor keeps a few views that look like another place from flattening all the rest.
        return float(
            -weights @ np.log(np.exp(logs[np.arange(len(labels)), labels]) + 1e-3) + values @ values / 4
        )

    free = 20 * background[labels].any()
    found = minimize(loss, np.zeros(2), bounds=[(-6, 0), (-free, free)]).x
    return np.array([np.exp(found[0]), found[1]])
