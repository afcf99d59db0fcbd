"""What a log shows of slow work. The tests give the time, and never wait for it."""

import time

from trtmatrix.cli.progress import ProgressDisplay
from trtmatrix.environments.run_control import RunControl


def test_a_log_names_a_slow_step_once_and_then_breaks_each_silence(capsys):
    display = ProgressDisplay()
    control = RunControl(report=display.activity)

    def lines_after(seconds):
        display.log_slow_work(start + seconds)
        return capsys.readouterr().err.splitlines()

    with control.working_on("net on rtx-1.7"):
        control.step("building")
        start = time.monotonic()
        assert lines_after(1) == []
        assert lines_after(2) == ["net on rtx-1.7: building (2 s)"]
        assert lines_after(4) == []
        assert lines_after(8) == ["net on rtx-1.7: building (8 s)"]
    assert lines_after(14) == ["still working (14 s)"]
