"""Compiling and running engines. TensorRT 10.3 to 11.x and TensorRT-RTX take the same calls."""

import json
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from panoloc_core.arrays import Array
from panoloc_core.errors import explain
from panoloc_core.runtime.cuda import Buffer, Cuda, GpuError
from panoloc_core.runtime.onnx import RANGES

log = logging.getLogger(__name__)

_SHAPES_KEPT = 32  # a camera gives one shape, or some ten if its tilt changes
_STREAM_LOCK = threading.Lock()

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@contextmanager
def _failing_as_gpu_error() -> Iterator[None]:
    """The bindings raise TypeError for an object that cannot be made, as with a driver that is too old."""
    try:
        yield
    except (TypeError, RuntimeError) as error:
        raise GpuError(
            f"TensorRT failed, perhaps as its CUDA is not the driver's: {explain(error)}"
        ) from error


class TensorRt:
    def __init__(self, api: Any) -> None:
        self.api, self.name = api, f"{api.__name__} {api.__version__}"
        self.needs_no_gpu = api.__name__ == "tensorrt_rtx"  # to compile
        self._logger = api.Logger(api.Logger.ERROR)  # it must outlive all that it was given to

    @_failing_as_gpu_error()
    def compile(self, onnx_path: Path, metadata: dict[str, str]) -> bytes:
        """Strongly typed: every tensor has the precision that the file gives it."""
        api = self.api
        builder = api.Builder(self._logger)
        network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = api.OnnxParser(network, self._logger)
        if not parser.parse(onnx_path.read_bytes()):
            causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
            raise GpuError(f"{onnx_path}: {self.name} cannot read it: {causes}")
        config = builder.create_builder_config()
        if hasattr(api.BuilderFlag, "REQUIRE_USER_ALLOCATION"):  # without it, RTX cannot be recorded
            config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)
        if ranges := json.loads(metadata.get(RANGES, "{}")):
            profile = builder.create_optimization_profile()
            for name, shapes in ranges.items():
                profile.set_shape(name, *shapes)
            config.add_optimization_profile(profile)
        if (plan := builder.build_serialized_network(network, config)) is None:
            raise GpuError(f"{onnx_path}: {self.name} cannot compile it; its messages above say why")
        return bytes(plan)

    @_failing_as_gpu_error()
    def load(self, plan: bytes, cuda: Cuda) -> "EngineModel":
        runtime = self.api.Runtime(self._logger)
        if (engine := runtime.deserialize_cuda_engine(plan)) is None:
            raise GpuError(f"the engines of {self.name} do not run on {cuda.name}")
        return EngineModel(self.api, runtime, engine, cuda)


@cache
def find_tensorrt() -> TensorRt:
    cause = "neither tensorrt nor tensorrt-rtx is installed; the 'rtx' extra brings the latter"
    for module in ("tensorrt", "tensorrt_rtx"):
        try:
            api = import_module(module)
        except (ImportError, OSError) as error:
            if getattr(error, "name", None) != module:
                cause = f"{module} does not load: {explain(error)}"
            continue
        if module == "tensorrt_rtx" or tuple(map(int, api.__version__.split(".")[:2])) >= (10, 3):
            return TensorRt(api)
        cause = f"TensorRT {api.__version__} is older than 10.3"
    raise GpuError(cause)


class EngineModel:
    def __init__(self, api: Any, runtime: Any, engine: Any, cuda: Cuda) -> None:
        self._passes: dict[Shapes, _Pass] = {}  # first, so that they are released before their engine
        self._api, self._engine, self._runtime, self._cuda = api, engine, runtime, cuda

    def __call__(self, **inputs: Array) -> Array:
        shapes = tuple((name, array.shape) for name, array in inputs.items())
        with _STREAM_LOCK:
            one = self._passes.pop(shapes, None) or _Pass(self._api, self._engine, self._cuda, shapes)
            self._passes[shapes] = one
            if len(self._passes) > _SHAPES_KEPT:
                del self._passes[next(iter(self._passes))]
            return one.run(inputs)


class _Pass:
    """A CUDA graph holds its context's state and addresses, so each input shape has its own of all three."""

    def __init__(self, api: Any, engine: Any, cuda: Cuda, shapes: Shapes) -> None:
        options = []
        if strategies := getattr(api, "DynamicShapesKernelSpecializationStrategy", None):
            # RTX would otherwise tune its kernels later, after the graph has recorded the slow ones.
            options.append(engine.create_runtime_config())
            options[0].dynamic_shapes_kernel_specialization_strategy = strategies.EAGER
        self._cuda, self._context, self._options = cuda, engine.create_execution_context(*options), options
        if self._context is None:
            raise GpuError(f"{cuda.name} has no memory left for the engine")
        for name, shape in shapes:
            if not self._context.set_input_shape(name, shape):
                raise GpuError(f"the engine takes no {name} of shape {shape}")
        self._inputs: dict[str, Buffer] = {}
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape, kind = tuple(self._context.get_tensor_shape(name)), engine.get_tensor_dtype(name)
            buffer = Buffer(cuda, shape, api.nptype(kind))
            self._context.set_tensor_address(name, buffer.device)
            if engine.get_tensor_mode(name) == api.TensorIOMode.INPUT:
                self._inputs[name] = buffer
            else:
                self._output = buffer
        self._graph: object = None
        self._fresh = True

    def run(self, inputs: dict[str, Array]) -> Array:
        for name, buffer in self._inputs.items():
            buffer.array[...] = inputs[name]
        if self._graph is None:
            self._enqueue()
        else:
            self._cuda.call("cudaGraphLaunch", self._graph, self._cuda.stream)
        self._cuda.wait()
        if self._fresh:  # the first run allocates, which a graph cannot record
            self._fresh = False
            try:
                self._graph = self._cuda.record(self, self._enqueue)
            except GpuError as error:  # a model with loops cannot be recorded at all
                log.warning("Running without a CUDA graph: %s", error)
        return self._output.array.copy()

    def _enqueue(self) -> None:
        for buffer in self._inputs.values():
            self._cuda.copy(buffer.device, buffer.host, buffer.size)
        if not self._context.execute_async_v3(int(self._cuda.stream)):
            raise GpuError("the engine failed; TensorRT's messages above say why")
        self._cuda.copy(self._output.host, self._output.device, self._output.size)
