"""onnx_tensorrt.backend, which builds a dynamic model anew in each run, and keeps the profiles of earlier ones."""

from types import SimpleNamespace

import tensorrt as trt
from tensorrt import faults
from tensorrt.graph import is_within


class Prepared:
    def __init__(self, model):
        self._logger = trt.Logger()
        self._builder = trt.Builder(self._logger)
        self._network, self._config = self._builder.create_network(1), self._builder.create_builder_config()
        parser = trt.OnnxParser(self._network, self._logger)
        if not parser.parse(model.SerializeToString()):
            raise RuntimeError("While parsing node number 0:\n" + parser.get_error(0).desc())
        self._graph = self._network._graph
        self.dynamic = any(-1 in tensor.shape for tensor in self._graph.inputs)
        if not self.dynamic:
            self._build_engine()

    def _build_engine(self, inputs=None):
        if inputs:
            profile = self._builder.create_optimization_profile()
            for name, values in self._named(inputs).items():
                profile.set_shape(name, *[values.shape] * 3)
            self._config.add_optimization_profile(profile)
        engine = self._builder.build_engine(self._network, self._config)
        if engine is None:
            raise RuntimeError("Failed to build TensorRT engine from network")
        self.engine = SimpleNamespace(engine=engine, outputs=self._graph.outputs)

    def run(self, inputs):
        feeds = self._named(inputs)
        if self.dynamic:
            self._build_engine(inputs)
            if not all(is_within(feeds[name].shape, each) for name, each in self._config._profiles[0]._shapes.items()):
                raise ValueError("Wrong shape for input 0.")
        effects = faults.inject("run", self._graph.operators, self._logger)
        return [faults.corrupt(values, effects.faults) for values in self._graph.run(feeds).values()]

    def _named(self, inputs):
        return {tensor.name: values for tensor, values in zip(self._graph.inputs, inputs, strict=True)}


def prepare(model, device, max_workspace_size=None):
    return Prepared(model)
