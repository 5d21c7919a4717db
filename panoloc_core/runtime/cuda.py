"""The few CUDA calls that an engine needs, through NVIDIA's own bindings."""

import ctypes
import weakref
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from panoloc_core.arrays import Array
from panoloc_core.errors import PanolocError, explain


class GpuError(PanolocError):
    """The GPU, or TensorRT on it, cannot be used."""


class Cuda:
    """The first GPU, and one stream on it."""

    def __init__(self) -> None:
        try:
            self._api = import_module("cuda.bindings.runtime")
            properties = self.call("cudaGetDeviceProperties", 0)
        except (ImportError, RuntimeError, GpuError) as error:
            raise GpuError(f"no CUDA GPU is usable: {explain(error)}") from error
        self.name = f"{properties.name.decode().strip(chr(0))} (sm{properties.major}{properties.minor})"
        self.stream = self.call("cudaStreamCreateWithFlags", self._api.cudaStreamNonBlocking)
        self.release_with(self, "cudaStreamDestroy", self.stream)

    def call(self, function: str, *arguments: object) -> Any:
        status, *results = getattr(self._api, function)(*arguments)
        if status != self._api.cudaError_t.cudaSuccess:
            raise GpuError(f"{function} gave {status.name}")
        return results[0] if results else None

    def release_with(self, owner: object, function: str, handle: object) -> None:
        weakref.finalize(owner, getattr(self._api, function), handle).atexit = False

    def copy(self, target: int, source: int, size: int) -> None:
        """In either direction: the addresses tell CUDA which."""
        kind = self._api.cudaMemcpyKind.cudaMemcpyDefault
        self.call("cudaMemcpyAsync", target, source, size, kind, self.stream)

    def wait(self) -> None:
        self.call("cudaStreamSynchronize", self.stream)

    def record(self, owner: object, enqueue: Callable[[], None]) -> object:
        """What `enqueue` puts on the stream, as a CUDA graph that lives as long as `owner`."""
        mode = self._api.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        self.call("cudaStreamBeginCapture", self.stream, mode)
        try:
            enqueue()
        finally:
            graph = self.call("cudaStreamEndCapture", self.stream)
            self.release_with(owner, "cudaGraphDestroy", graph)
        launchable = self.call("cudaGraphInstantiate", graph, 0)
        self.release_with(owner, "cudaGraphExecDestroy", launchable)
        return launchable


class Buffer:
    """An array in pinned memory, and room for it on the GPU."""

    def __init__(self, cuda: Cuda, shape: tuple[int, ...], kind: type) -> None:
        self.size = int(np.prod(shape)) * np.dtype(kind).itemsize
        self.host = int(cuda.call("cudaMallocHost", self.size))
        cuda.release_with(self, "cudaFreeHost", self.host)
        self.device = int(cuda.call("cudaMalloc", self.size))
        cuda.release_with(self, "cudaFree", self.device)
        memory = (ctypes.c_byte * self.size).from_address(self.host)
        self.array: Array = np.frombuffer(memoryview(memory), kind).reshape(shape)
