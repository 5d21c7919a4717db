"""Builds a map on a Ray cluster of its own, and kills a worker that is busy. Usage: PANORAMAS MAP."""

import os
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from ray.cluster_utils import Cluster

from panoloc_core import BuildConfig, build_map
from panoloc_core.mapping import views

views.MIN_VIEWS = 16


def kill_a_worker(out):
    while not list(out.glob(".panoloc-build/checkpoints/[!.]*")):
        time.sleep(0.01)
    while True:
        for process in psutil.Process().children(recursive=True):
            if " ".join(process.cmdline()).startswith("ray::_describe"):
                process.kill()
                print("killed a worker", flush=True)
                return


if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAY_TMPDIR"] = scratch
        settings = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 300_000_000}
        cluster = Cluster(initialize_head=True, head_node_args=settings)
        try:
            threading.Thread(target=kill_a_worker, args=(out,), daemon=True).start()
            build_map(source, out, config=BuildConfig(ray=cluster.address, keypoints="sift"))
        finally:
            cluster.shutdown()
