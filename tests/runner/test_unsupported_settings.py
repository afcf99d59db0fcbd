"""A setting that a release lacks is dropped because the worker names it, whatever the message says."""

import pytest

from trtmatrix.config.entries import Settings, Target
from trtmatrix.enums import Outcome
from trtmatrix.runner.executor import Attempts, CellOptions
from trtmatrix.runner.smoke_test import trivial_export
from trtmatrix.runner.unsupported_settings import LenientExecutor, with_settings
from trtmatrix.verdict.attempt import Attempt

SETTINGS = {"optimization_level": 0, "tactic_sources": {"CUBLAS": True, "CUDNN": True}}


class SkipsOnce:
    gpu_name, slots = None, 1

    def __init__(self, missing):
        skipped = Attempt(outcome=Outcome.SKIPPED, message="optimization_level CUBLAS", missing_setting=missing)
        self.verdicts = iter([skipped, Attempt(outcome=Outcome.PASS)])

    def try_cell(self, target, export, options):
        self.settings = export.workload.settings.changed()
        return Attempts((next(self.verdicts),))


@pytest.mark.parametrize(
    ("missing", "left", "label"),
    [
        (("optimization_level",), {"tactic_sources": SETTINGS["tactic_sources"]}, "optimization_level=0"),
        (("tactic_sources", "CUDNN"), {"optimization_level": 0, "tactic_sources": {"CUBLAS": True}}, "+CUDNN"),
        (("tactic_sources",), {"optimization_level": 0}, "+CUBLAS +CUDNN"),
        (("timing_cache",), SETTINGS, None),
        ((), SETTINGS, None),
    ],
)
def test_only_the_named_setting_is_dropped(tmp_path, missing, left, label):
    inner = SkipsOnce(missing)
    export = with_settings(trivial_export(tmp_path / "export"), Settings(**SETTINGS))
    verdict = LenientExecutor(inner).try_cell(Target(name="old", pip=("tensorrt",)), export, CellOptions()).verdict
    assert inner.settings == left
    assert verdict.outcome is (Outcome.PASS if label else Outcome.SKIPPED)
    assert verdict.notes == ((f"Not applied, since the release lacks it: {label}",) if label else ())
    assert "missing_setting" not in verdict.model_dump()
