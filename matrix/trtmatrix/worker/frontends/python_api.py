"""The front end for TensorRT's own Python API, which is also the base class of the other front ends."""

from typing import Any, Dict, List, Tuple

from .. import building, channel
from ..execution import Execution, IndexedExecution, NamedExecution, deserialize
from ..job import IOTensor, Job, Unsupported
from ..library import TrtLibrary
from ..tensors import Tensor


class PythonApi:
    """Takes one job through its stages. The other front ends are subclasses that replace some of these steps.

    The methods raise `Rejected` or `Unsupported`. Engines run by tensor name, or before TensorRT 8.5 by binding index.
    """

    def __init__(self, library: TrtLibrary, job: Job) -> None:
        self.library = library
        self.job = job
        #: What the engine computes in, once that is known.
        self.precision_built = ""
        self._runtime: Any = None
        self._execution: Any = None

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        """Return the front end's own versions, or raise `Unsupported` if it cannot be used."""
        return {}

    def parse_only(self) -> None:
        """Run the stage `parse` alone. Every front end does that through the Python API."""
        channel.enter("parse")
        building.parse(self.library, building.create_network(self.library), self.job)

    def build(self) -> None:
        """Announce and run the stages `parse` and `build`, and save the engine as `job.engine`."""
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
        """Load the saved engine, and return its inputs and outputs."""
        self._runtime, engine = self._deserialize()
        self.precision_built = building.precision_built(self.library, self.job, engine)
        execution = self._execution = self._start(engine)
        return execution.io_tensors()

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        outputs: Dict[str, Tensor] = self._execution.infer(feeds)
        return outputs

    def timings(self, feeds: Dict[str, Tensor]) -> List[float]:
        """Run these inputs many times, and return each run's milliseconds."""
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
