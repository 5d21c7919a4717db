"""A stand-in for the GPU, for machines without one. It is no TensorRT: ONNX Runtime does its arithmetic.

Every call is first held against NVIDIA's real bindings. CUDA's functions are really called, which checks
their arguments before they find no driver. TensorRT's methods are looked up with their signatures.
"""

import ctypes
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import tensorrt_rtx as trt
from cuda.bindings import runtime as cudart

from panoloc_core.runtime.onnx import OnnxModel

TYPES = {
    onnx.TensorProto.UINT8: trt.uint8,
    onnx.TensorProto.INT64: trt.int64,
    onnx.TensorProto.FLOAT: trt.float32,
}


class Like:
    """Lets through only what the real class has, with as many arguments as it takes."""

    def __init__(self, real, stand_in):
        self._real, self._stand_in = real, stand_in

    def __getattr__(self, name):
        documented, ours = getattr(self._real, name), getattr(self._stand_in, name)
        if isinstance(documented, property):
            return ours

        def call(*arguments):
            overloads = re.findall(rf"{name}\(self: [\w.]+(.*)\) ->", documented.__doc__)
            assert any(
                one.count(": ") - one.count(" = ") <= len(arguments) <= one.count(": ") for one in overloads
            )
            return ours(*arguments)

        return call


class Device:
    """Stands in for `cuda.bindings.runtime`. Work on the stream is done only when it is waited for."""

    def __init__(self):
        self.name, self.memory, self.calls, self.spoil = b"Stand-in", {}, [], lambda output: output
        self._stream, self._recording, self._graphs = [], None, {}

    def __getattr__(self, name):
        real = getattr(cudart, name)
        if isinstance(real, type) or not callable(real):
            return real

        def call(*arguments):
            self.calls.append(name)
            _, *results = real(*arguments)
            result = getattr(type(self), f"_{name}", lambda *_: None)(self, *arguments)
            assert len(results) == (result is not None)
            return cudart.cudaError_t.cudaSuccess, *[result] * len(results)

        return call

    def enqueue(self, work):
        (self._stream if self._recording is None else self._recording).append(work)

    def _cudaGetDeviceProperties(self, _):
        properties = cudart.cudaDeviceProp()
        properties.name, properties.major, properties.minor = self.name.ljust(256, b"\0"), 8, 9
        return properties

    def _cudaStreamCreateWithFlags(self, _):
        return cudart.cudaStream_t(7)

    def _cudaMalloc(self, size):
        assert self._recording is None
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def _cudaFree(self, address):
        del self.memory[address]

    _cudaMallocHost, _cudaFreeHost = _cudaMalloc, _cudaFree

    def _cudaMemcpyAsync(self, target, source, size, _kind, _stream):
        assert len(self.memory[target]) == len(self.memory[source]) == size
        self.enqueue(lambda: ctypes.memmove(target, source, size))

    def _cudaStreamSynchronize(self, _):
        assert self._recording is None
        while self._stream:
            self._stream.pop(0)()

    def _cudaStreamBeginCapture(self, *_):
        self._recording = []

    def _cudaStreamEndCapture(self, _):
        self._graphs[len(self._graphs) + 1], self._recording = self._recording, None
        return cudart.cudaGraph_t(len(self._graphs))

    def _cudaGraphInstantiate(self, graph, _):
        return cudart.cudaGraphExec_t(int(graph))

    def _cudaGraphLaunch(self, graph, _):
        self._stream += self._graphs[int(graph)]


class Engine:
    def __init__(self, device, path):
        graph = onnx.load(path).graph
        self.device, self.model = device, OnnxModel(path, 2)
        self.types = {
            value.name: TYPES[value.type.tensor_type.elem_type] for value in (*graph.input, *graph.output)
        }
        self.num_io_tensors, self.output = len(self.types), graph.output[0].name
        self.get_tensor_dtype, self.get_tensor_name = self.types.get, list(self.types).__getitem__

    def get_tensor_mode(self, name):
        return trt.TensorIOMode.OUTPUT if name == self.output else trt.TensorIOMode.INPUT

    def create_runtime_config(self):
        return SimpleNamespace()

    def create_execution_context(self, config):
        assert all(hasattr(trt.IRuntimeConfig, name) for name in vars(config))
        return Like(trt.IExecutionContext, Context(self))


class Context:
    def __init__(self, engine):
        self.engine, self.shapes, self.addresses = engine, {}, {}

    def set_input_shape(self, name, shape):
        self.shapes[name] = trt.Dims(shape)
        return True

    def get_tensor_shape(self, name):
        zeros = {
            one: np.zeros(shape, trt.nptype(self.engine.types[one])) for one, shape in self.shapes.items()
        }
        return self.shapes[name] if name in self.shapes else trt.Dims(self.engine.model(**zeros).shape)

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, stream):
        assert type(stream) is int
        engine = self.engine
        arrays = {
            name: np.frombuffer(engine.device.memory[self.addresses[name]], trt.nptype(kind))
            for name, kind in engine.types.items()
        }
        inputs = {name: arrays[name].reshape(shape) for name, shape in self.shapes.items()}
        engine.device.enqueue(
            lambda: np.copyto(arrays[engine.output], engine.device.spoil(engine.model(**inputs)).ravel())
        )
        return True


def runtime(device):
    """A plan is the path of its ONNX file."""

    def deserialize(plan):
        path = Path(plan.decode())
        return Like(trt.ICudaEngine, Engine(device, path)) if path.is_file() else None

    real = trt.Runtime
    return lambda _: Like(real, SimpleNamespace(deserialize_cuda_engine=deserialize))
