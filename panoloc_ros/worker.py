"""A thread for slow jobs, so that a node's other callbacks do not wait for them."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Worker:
    """Runs jobs in turn. Only the node's own thread calls its methods."""

    def __init__(self, most_waiting: int) -> None:
        self._pool = ThreadPoolExecutor(1)
        self._jobs: list[Future[None]] = []
        self._droppable = deque[Future[None]]()
        self._most_waiting = most_waiting

    def submit(self, job: Callable[[], None]) -> None:
        self._jobs.append(self._pool.submit(job))

    def offer(self, job: Callable[[], None]) -> None:
        """As `submit`, but the job is dropped if too many are offered before it has begun."""
        self.submit(job)
        self._droppable.append(self._jobs[-1])
        if len(self._droppable) > self._most_waiting:
            self._droppable.popleft().cancel()

    def check(self) -> None:
        """Raise what a job raised. A bug then ends the node, and the launch restarts it."""
        jobs, self._jobs = self._jobs, []
        for job in jobs:
            if not job.done():
                self._jobs.append(job)
            elif not job.cancelled():
                job.result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
