"""What a hunt has found, and how far it has got. ``hunt.json`` in its folder holds this, so that it can resume."""

from __future__ import annotations

import re
from pathlib import Path

from pydantic import BaseModel, ValidationError

from trtmatrix.enums import Outcome, Stage
from trtmatrix.errors import InputError
from trtmatrix.files import write_atomically
from trtmatrix.store.records import FORMAT
from trtmatrix.verdict.attempt import Attempt, Record
from trtmatrix.verdict.comparison import message_of

STATE = "hunt.json"

#: The words with which TensorRT names a limit of its own.
_LIMIT = re.compile(
    r"(?i)not support|unsupported|only support|supports only|supported only|must (be|have|not)|not found"
    r"|no importer|could not find plugin|not allowed|exceeds|is limited|require[sd]"
)
_INTERNAL = re.compile(r"Internal Error|Myelin")
#: These messages are the same for any operator.
_UNSPECIFIC = re.compile(r"Could not find any implementation|no runners|execution context|CUDA_ERROR|Cuda Runtime")


def names_a_limit(failure: Attempt) -> bool:
    is_refusal = failure.outcome is Outcome.FAIL and failure.stage in (Stage.PARSE, Stage.BUILD)
    return is_refusal and bool(_LIMIT.search(failure.message)) and not _INTERNAL.search(failure.message)


class Cause(Record):
    """What makes two failures duplicates."""

    #: The normalized message, or the kind of failure where the message says nothing.
    symptom: str
    #: Empty if the message identifies the failure by itself.
    operators: tuple[str, ...]

    @classmethod
    def of(cls, failure: Attempt, operators: tuple[str, ...]) -> Cause:
        has_message = failure.outcome is Outcome.FAIL and not failure.silent
        symptom = message_of(failure) if has_message else failure.signal or ("wrong" if failure.silent else "timeout")
        is_specific = has_message and not _UNSPECIFIC.search(failure.message)
        return cls(symptom=symptom, operators=() if is_specific else tuple(sorted(set(operators))))

    def explains(self, other: Cause) -> bool:
        return self.symptom == other.symptom and set(self.operators) <= set(other.operators)


class Finding(Record):
    name: str
    target: str
    outcome: Outcome
    stage: Stage | None
    silent: bool
    message: str
    operators: tuple[str, ...]
    #: The outcome of the reduced graph in each column.
    outcomes: dict[str, Outcome]
    cause: Cause
    #: The seed, and the position in its sequence, of the graph that showed it.
    seed: int
    number: int


class Limit(Record):
    """A refusal that names a limit of the release. It is no bug."""

    target: str
    operator: str | None
    message: str


class HuntState(BaseModel):
    format: int = FORMAT
    #: How many graphs are done, for each seed with its targets.
    progress: dict[str, int] = {}
    findings: list[Finding] = []
    #: By the target and the normalized message.
    limits: dict[str, Limit] = {}

    @classmethod
    def load(cls, folder: Path) -> HuntState:
        try:
            state = cls.model_validate_json((folder / STATE).read_bytes())
        except FileNotFoundError:
            return cls()
        except OSError as error:
            raise InputError(f"Cannot read {folder / STATE}: {error.strerror}.") from None
        except ValidationError:
            raise InputError(f"{folder / STATE} is damaged. Restore it, or choose another --out.") from None
        if state.format > FORMAT:
            raise InputError(f"{folder / STATE} is from a newer trtmatrix. Upgrade, or choose another --out.")
        return state

    def save(self, folder: Path) -> None:
        try:
            write_atomically(folder / STATE, self.model_dump_json(indent=1) + "\n")
        except OSError as error:
            raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
