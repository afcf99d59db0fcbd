"""TensorRT's own Python API."""

from typing import Any, Dict, List, Tuple

from .. import building, channel
from ..execution import Execution, IndexedExecution, NamedExecution, deserialize
from ..job import IOTensor, Unsupported
from ..library import TrtLibrary
from ..tensors import Tensor
from .base import BaseFrontend


class PythonApi(BaseFrontend):
    """Runs by tensor name where the release can, and by binding index before that."""

    _runtime: Any = None
    _execution: Any = None

    def build(self) -> None:
        channel.enter("parse")
        network = building.create_network(self.library)
        parser = building.parse(self.library, network, self.job)
        channel.enter("build")
        config = building.configure(self.library, network, parser, self.job)
        timings = building.attach_timing_cache(self.library, config, self.job)
        plan = building.build(self.library, network, config)
        del parser
        building.save_timing_cache(self.library, timings, self.job)
        building.save(plan, self.job)

    def load(self) -> List[IOTensor]:
        self._runtime, engine = self._deserialize()
        self.precision_built = building.precision_built(self.library, self.job, engine)
        execution = self._execution = self._start(engine)
        return execution.io_tensors()

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        outputs: Dict[str, Tensor] = self._execution.infer(feeds)
        return outputs

    def timings(self, feeds: Dict[str, Tensor]) -> List[float]:
        self._execution.infer(feeds)
        return list(self._execution.timings())

    def close(self) -> None:
        if self._execution is not None:
            self._execution.close()
        self._execution = None  # The engine goes before its runtime.
        self._runtime = None

    def _deserialize(self) -> Tuple[Any, Any]:
        return deserialize(self.library, self.job)

    def _start(self, engine: Any) -> Execution:
        style = NamedExecution if hasattr(engine, "num_io_tensors") else IndexedExecution
        return style(self.library, engine)


class PythonBindings(PythonApi):
    """Always by binding index, as programs written for 8.4 and older do."""

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        if not hasattr(library.trt.ICudaEngine, "num_bindings"):
            raise Unsupported("this release has no index bindings")
        return {}

    def _start(self, engine: Any) -> Execution:
        return IndexedExecution(self.library, engine)
