"""What every training shares: its output, its folder of work, and steps that resume."""

import logging
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from panoloc_core.config import StepConfig
from panoloc_core.errors import PanolocError
from panoloc_core.files import resumable
from panoloc_core.nets.trained import read_card
from panoloc_core.progress import track
from panoloc_core.runtime.threads import limit_threads
from panoloc_core.train import ranks
from panoloc_core.train.resume import Checkpoint
from panoloc_core.train.stash import Stash

log = logging.getLogger(__name__)

CAMVID_LICENCE = "CC BY-NC 4.0, non-commercial: trained on CamVid (Brostow, Fauqueur and Cipolla)"
_SAVE_EVERY_S = 30
_WARM_UP = 0.05

LossOf = Callable[[np.random.Generator], Tensor]  # draws a batch


@contextmanager
def training(out: Path) -> Iterator[Path]:
    """A folder for checkpoints, which outlives a run that is stopped."""
    if out.suffix.lower() != ".safetensors" or (out.exists() and not read_card(out)):
        raise PanolocError(f"{out}: --out must end in .safetensors, and be new or from an earlier training")
    out.parent.mkdir(parents=True, exist_ok=True)
    with ranks.joined(), resumable(out):
        yield (work := out.with_name(f".{out.name}.training"))
        ranks.wait_for_all()
    shutil.rmtree(work, ignore_errors=True)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves the caller's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def file_facts(paths: Iterable[Path | None]) -> list[tuple[str, int, int]]:
    """For the keys of checkpoints."""
    return [(str(path), (facts := path.stat()).st_size, facts.st_mtime_ns) for path in paths if path]


def licences(*parts: str) -> str:
    return "; ".join(dict.fromkeys(one for part in parts for one in part.split("; ") if one))


def run_steps(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    loss_of: LossOf,
    config: StepConfig,
    work: Path,
    data: object,
) -> float:
    """Warm up, then let the rate fall along a cosine. Gives the mean loss of the last steps.

    Each step has its own seed, so a run that resumes ends as an unbroken one does. `data` names the input.
    Under torchrun, each process draws a batch of its own.
    """
    key = data, config.model_dump(exclude={"threads"}), file_facts([config.init])
    checkpoint = Checkpoint(Stash(work, *key), optimizer, model)
    rates = [group["lr"] for group in optimizer.param_groups]
    done, mean = checkpoint.load() or (0, 0.0)
    if done:
        log.info("Resuming after step %d", done)
    saved_s, steps = time.monotonic(), range(int(done), config.steps)
    ranks.copy_first(model.train())
    with seeded(config.seed), limit_threads(config.thread_count):
        for step in track(steps, "Training", len(steps)):
            random, share = (
                np.random.default_rng([config.seed, step, ranks.rank()]),
                (step + 0.5) / config.steps,
            )
            torch.manual_seed(int(random.integers(2**62)))
            for group, rate in zip(optimizer.param_groups, rates, strict=True):
                group["lr"] = rate * min(share / _WARM_UP, 1) * (1 + math.cos(math.pi * share)) / 2
            optimizer.zero_grad()
            (loss := loss_of(random)).backward()  # type: ignore[no-untyped-call]
            if not math.isfinite(value := loss.item()):
                raise PanolocError(f"the loss is not a number at step {step}; try another --seed")
            ranks.average_gradients(model)
            optimizer.step()
            mean += (value - mean) / min(step + 1, 50)
            if time.monotonic() - saved_s >= _SAVE_EVERY_S:
                checkpoint.save([step + 1, mean])
                saved_s = time.monotonic()
    ranks.copy_first(model.eval())
    return mean
