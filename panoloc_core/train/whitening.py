"""Discriminative whitening, in closed form, from pairs that show one place. Gradient steps start from it."""

from dataclasses import replace
from functools import partial

import numpy as np

from panoloc_core.arrays import Array, unit
from panoloc_core.features.head import Head, Projection
from panoloc_core.train.fit import fit_vocabulary, sample, steady_directions
from panoloc_core.train.mining import Example, read
from panoloc_core.train.streets import Streets
from panoloc_core.train.student import Student, cut_window

_PAIRS = 2500
_LOCAL_WIDTH = 256


def whitened(student: Student, streets: Streets, examples: list[Example], seed: int) -> Head:
    """NetVLAD is whitened location by location, before it pools; the others after it, as GeM's authors do."""
    head = Head.from_arrays(student.head_arrays(), student.pooling)
    examples = examples[:: len(examples) // _PAIRS + 1]
    cylinders = [partial(read, student, streets, one) for one in streets.training]
    if not head.reduce:
        locations = sample(cylinders, seed)
        changes = (
            _changes(read(student, streets, one.panorama, one.view), read(student, streets, one.panorama))
            for one in examples
        )
        variances, directions = steady_directions(locations, changes, _LOCAL_WIDTH, shrinkage=1.0)
        matrix = directions / np.maximum(variances, variances[0] * 1e-4) ** 0.25
        local = Projection(locations.mean(axis=0), matrix.astype(np.float32))
        return Head(local, fit_vocabulary(local(locations), seed))

    pool, differences = replace(head, reduce=None), []
    for example in examples:
        view = read(student, streets, example.panorama, example.view)
        own = head.describe_panorama(read(student, streets, example.panorama)) @ head.describe_view(view)
        for panorama, window in ((example.panorama, int(own.argmax())), example.positives[0]):
            match = cut_window(read(student, streets, panorama), window)
            differences.append(pool.describe_view(view) - pool.describe_view(match))
    windows = sample([lambda one=one: pool.describe_panorama(one()) for one in cylinders], seed, 2 * _PAIRS)
    _, matrix = steady_directions(
        windows, [np.array(differences)], head.reduce.matrix.shape[1], shrinkage=1.5
    )
    return replace(head, reduce=Projection(windows.mean(axis=0), matrix.astype(np.float32)))


def _changes(view: Array, cylinder: Array) -> Array:
    """Between a view's locations and their mutual nearest neighbours in its own panorama."""
    ours, theirs = view[view.any(axis=-1)], cylinder[cylinder.any(axis=-1)]
    similarity = unit(ours) @ unit(theirs).T
    nearest = similarity.argmax(axis=1)
    return np.asarray((ours - theirs[nearest])[similarity.argmax(axis=0)[nearest] == np.arange(len(ours))])
