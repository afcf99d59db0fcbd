"""Another program that holds the GPU's memory gives errors at worst, and those are never reused."""

from fake_tensorrt import Fault
from faults.processes import assert_tidy, outcomes, reused

STARVED = Fault("log", message="Skipping tactic 0x1 due to exception: Cuda Runtime (out of memory)")


def test_a_neighbour_that_stays_is_an_error_in_whatever_way_it_shows(fake_gpu):
    neighbour = fake_gpu.folder / "neighbour"
    neighbour.touch()
    fake_gpu.project.variables["FAKE_TENSORRT_NEIGHBOUR"] = str(neighbour)
    faults = {
        "Abs": "gpu-out-of-memory",
        "Neg": Fault("gpu-out-of-memory", "load"),
        "Sin": [STARVED, Fault("reject", "build")],  # It only says that it found no implementation.
        "Cos": [STARVED, "segfault"],
        "Exp": [],  # The driver refuses its buffers.
    }
    fake_gpu.install(faults)
    fake_gpu.cases(*faults)
    fake_gpu.project.graph_case("op-tiny", graph="g (float[4] x) => (float[4] y) { y = Tanh(x) }", shapes=[(4,)])
    crowded = fake_gpu.run()
    assert (crowded.code, outcomes(crowded)) == (3, dict.fromkeys(faults, "error") | {"tiny": "pass"})
    assert "CUDA_ERROR_OUT_OF_MEMORY" in crowded.cell(case="op-Exp")["message"]
    assert "Stop other programs" in crowded.text

    neighbour.unlink()
    fake_gpu.install()
    finished = fake_gpu.run()
    # Not even the pass is reused: beside the neighbour, the smoke test could not measure the precision.
    assert (finished.code, set(outcomes(finished).values()), reused(finished)) == (0, {"pass"}, set())
    assert_tidy(fake_gpu)


def test_a_neighbour_that_leaves_costs_a_second_attempt_and_hides_no_failure(fake_gpu):
    passing = {stage: Fault("gpu-out-of-memory", stage, when="once") for stage in ("build", "load", "run")}
    fake_gpu.install({"Abs": passing["load"], "Neg": passing["run"], "Sin": [passing["build"], "wrong"]})
    fake_gpu.cases("Abs", "Neg", "Sin")
    finished = fake_gpu.run()
    assert (finished.code, outcomes(finished)) == (1, {"Abs": "pass", "Neg": "pass", "Sin": "fail"})
    assert {(cell["attempts"][0]["outcome"], cell["flaky"]) for cell in finished.cells} == {("error", False)}
    assert_tidy(fake_gpu)
