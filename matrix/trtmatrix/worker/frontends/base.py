"""The interface of a front end."""

from typing import Dict, List

from ..job import IOTensor, Job
from ..library import TrtLibrary
from ..tensors import Tensor


class BaseFrontend:
    """Takes one job through its stages. Its methods raise `Rejected` or `Unsupported`."""

    def __init__(self, library: TrtLibrary, job: Job) -> None:
        self.library = library
        self.job = job
        #: What the engine computes in, once that is known.
        self.precision_built = ""

    @classmethod
    def versions(cls, library: TrtLibrary) -> Dict[str, str]:
        """Return the front end's own versions, or raise `Unsupported`."""
        return {}

    def build(self) -> None:
        """Announce and carry out `parse` and `build`, and save the engine as `job.engine`."""
        raise NotImplementedError

    def load(self) -> List[IOTensor]:
        """Load the saved engine, and return its inputs and outputs."""
        raise NotImplementedError

    def infer(self, feeds: Dict[str, Tensor]) -> Dict[str, Tensor]:
        raise NotImplementedError

    def timings(self, feeds: Dict[str, Tensor]) -> List[float]:
        """Run these inputs many times, and return each run's milliseconds."""
        raise NotImplementedError

    def close(self) -> None:
        """Release the engine."""
