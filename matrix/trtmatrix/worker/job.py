"""What the main process asks of a target's worker, and the replies. JSON carries a reply as a list of its fields.

The main process imports this module at startup, so it must not import numpy.
"""

from enum import Enum
from typing import TYPE_CHECKING, Any, Dict, List, NamedTuple, Optional, Sequence

if TYPE_CHECKING:
    from .tensors import TensorRef

#: The functions of `target`, as `channel.function_name` gives them. That module imports numpy.
IDENTIFY, RUN_CELL = ".target:identify", ".target:run_cell"
#: Before 8.4 the default workspace is nothing, where later releases allow the whole GPU.
LEGACY_WORKSPACE_MIB = 2048
#: Set to 0, it turns TF32 off in all of NVIDIA's libraries.
TF32_VARIABLE = "NVIDIA_TF32_OVERRIDE"
#: Starts the log line that gives the min, opt and max values of a shape tensor, as JSON. A trtexec line needs them.
SHAPE_TENSOR_MARK = "Shape tensor range: "


class IOTensor(NamedTuple):
    """An input or output of a model or an engine."""

    name: str
    dtype: str
    #: A list, in which a dynamic size is -1. None if the rank is unknown.
    shape: Any
    is_input: bool
    #: False for a model's input that no node reads.
    used: bool = True


class Job(NamedTuple):
    """One model to build and run."""

    model: str
    #: The model as an FP16 graph, for strongly typed releases.
    fp16_model: Optional[str]
    precision: str
    #: The builder settings that differ from the defaults.
    settings: Dict[str, Any]
    #: The fields of an `IOTensor`, for each of the model's inputs and outputs.
    ports: List[Dict[str, Any]]
    operators: List[str]
    #: The optimization profile: ``min``, ``opt`` and ``max`` shapes, by input.
    profile: Dict[str, Dict[str, List[int]]]
    #: The file that holds `samples`.
    tensors: str
    samples: List[Dict[str, "TensorRef"]]
    #: For each input that is fed back, the output of the previous sample that it takes.
    feedback: Dict[str, str]
    #: Why there is no `fp16_model`.
    fp16_problem: str = ""
    #: The file that the engine is saved to and loaded from.
    engine: str = ""
    #: The file to write outputs to.
    outputs: str = ""
    #: False if `engine` exists already.
    build: bool = True
    #: False on a host that cannot run engines.
    run: bool = True
    latency: bool = False
    parse_only: bool = False

    def io_tensors(self) -> List[IOTensor]:
        return [IOTensor(**each) for each in self.ports]


class TargetInfo(NamedTuple):
    """The reply to `target.identify`."""

    product: str
    version: str
    #: Of Python, numpy, the native libraries and the front end.
    versions: Dict[str, str]
    #: The fields of `environments.gpus.Gpu`, for each visible GPU.
    gpus: List[Dict[str, Any]]
    #: The driver's error, if that is why no GPU is visible.
    gpu_problem: str = ""
    #: Why the front end cannot be used. Empty if it can.
    frontend_problem: str = ""


class Status(str, Enum):
    """How a job ended. Compare it with ``==``, since JSON turns it into a plain string."""

    DONE = "done"
    REJECTED = "rejected"
    UNSUPPORTED = "unsupported"


class CellReply(NamedTuple):
    """The reply to `target.run_cell`."""

    status: Status = Status.DONE
    #: The next seven fields come from `Rejected` or `Unsupported`.
    message: str = ""
    advice: str = ""
    missing_setting: Sequence[str] = ()
    node: Optional[str] = None
    operator: Optional[str] = None
    unsupported_operators: Sequence[str] = ()
    silent: bool = False
    #: For each sample, where its outputs are in `Job.outputs`.
    outputs: Sequence[Dict[str, "TensorRef"]] = ()
    #: The milliseconds of each timed run.
    timings: Sequence[float] = ()
    precision_built: Optional[str] = None
    strongly_typed: bool = False
    may_use_tf32: bool = False
    #: False if the worker must be replaced: its CUDA context is broken, or it has leaked too much memory.
    healthy: bool = True


class Rejected(Exception):
    """TensorRT or a front end refused the model. `message` is used if the log has no error line."""

    def __init__(self, message: str, **fields: Any) -> None:
        """`fields` are any of `CellReply`'s ``node``, ``operator``, ``unsupported_operators`` and ``silent``."""
        super().__init__(message)
        self.reply = CellReply(Status.REJECTED, message, **fields)


class Unsupported(Exception):
    """The cell cannot run in this environment: a front end is not installed, or the release lacks a feature."""

    def __init__(self, message: str, advice: str = "", setting: Sequence[str] = ()) -> None:
        """`setting` is the builder setting that is lacking: its key, and for one entry of a table that entry's name."""
        super().__init__(message)
        self.reply = CellReply(Status.UNSUPPORTED, message, advice, missing_setting=setting)
