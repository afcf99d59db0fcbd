"""What the controller asks of a target, and the ways in which that can end early."""

from typing import Any, Dict, List, NamedTuple, Optional

from .tensors import Slot, Tensor, read

#: An input or output: its ``name``, ``dtype``, ``shape`` and whether it ``is_input``. A size that is not fixed is -1,
#: and a shape of unknown rank is None. The model's inputs also say whether any node has ``used`` them.
Port = Dict[str, Any]


class Job(NamedTuple):
    model: str
    #: The model as an FP16 graph, for releases that take precision from the graph alone.
    fp16_model: Optional[str]
    precision: str
    #: The builder settings that differ from the defaults.
    settings: Dict[str, Any]
    ports: List[Port]
    operators: List[str]
    #: ``min``, ``opt`` and ``max`` shapes, by input.
    profile: Dict[str, Dict[str, List[int]]]
    #: The file that holds `samples`.
    tensors: str
    samples: List[Dict[str, Slot]]
    feedback: Dict[str, str]
    #: Where the engine is saved, and loaded from.
    engine: str
    #: The file to write outputs to.
    outputs: str
    #: False if `engine` is there already.
    build: bool
    #: False on a host that cannot run engines.
    run: bool
    latency: bool
    #: Why there is no `fp16_model`.
    fp16_problem: str = ""

    def feeds(self, sample: int) -> Dict[str, Tensor]:
        return read(self.tensors, self.samples[sample])


class Rejected(Exception):
    """TensorRT, or a front end, said no. The log's error lines usually say why, and the text here is the fallback."""

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        #: Any of ``node``, ``operator``, ``unsupported`` and ``silent``.
        self.details = details


class Unsupported(Exception):
    """The cell cannot exist here: a front end is not installed, or the release lacks a setting."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message)
        self.advice = advice
