"""Keeping the thread pools of numpy and FAISS from fighting the network's."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _pools() -> ThreadpoolController:
    import faiss  # noqa: F401  (its pools must be loaded to be found)

    return ThreadpoolController()


def limit_threads(count: int) -> AbstractContextManager[object]:
    """Idle BLAS and OpenMP workers spin for long enough to halve the speed of the next frame's network."""
    limiter: AbstractContextManager[object] = _pools().limit(limits=count)
    return limiter
