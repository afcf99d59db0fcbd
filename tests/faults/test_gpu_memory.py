"""Another program that holds the GPU's memory gives errors at worst, and those are never reused."""

from fake_tensorrt import Fault
from faults.processes import assert_no_leftovers, outcomes, reused

TACTIC_OUT_OF_MEMORY = Fault("log", message="Skipping tactic 0x1 due to exception: Cuda Runtime (out of memory)")


def test_every_symptom_of_full_gpu_memory_is_an_error(fake_gpu):
    other_program = fake_gpu.folder / "other_program"
    other_program.touch()
    fake_gpu.project.variables["FAKE_TENSORRT_OTHER_PROGRAM"] = str(other_program)
    faults = {
        "Abs": "gpu-out-of-memory",
        "Neg": Fault("gpu-out-of-memory", "load"),
        "Sin": [TACTIC_OUT_OF_MEMORY, Fault("reject", "build")],  # It only says that it found no implementation.
        "Cos": [TACTIC_OUT_OF_MEMORY, "segfault"],
        "Exp": [],  # The driver refuses its buffers.
    }
    fake_gpu.install(faults)
    fake_gpu.cases(*faults)
    fake_gpu.project.graph_case("op-tiny", graph="g (float[4] x) => (float[4] y) { y = Tanh(x) }", shapes=[(4,)])
    memory_full = fake_gpu.run()
    assert (memory_full.code, outcomes(memory_full)) == (3, dict.fromkeys(faults, "error") | {"tiny": "pass"})
    assert "CUDA_ERROR_OUT_OF_MEMORY" in memory_full.cell(case="op-Exp")["message"]
    assert "Stop other programs" in memory_full.text

    other_program.unlink()
    fake_gpu.install()
    finished = fake_gpu.run()
    # Not even the pass is reused: with the memory full, the smoke test could not measure the precision.
    assert (finished.code, set(outcomes(finished).values()), reused(finished)) == (0, {"pass"}, set())
    assert_no_leftovers(fake_gpu)


def test_briefly_full_gpu_memory_costs_a_second_attempt_and_hides_no_failure(fake_gpu):
    transient = {stage: Fault("gpu-out-of-memory", stage, when="once") for stage in ("build", "load", "run")}
    fake_gpu.install({"Abs": transient["load"], "Neg": transient["run"], "Sin": [transient["build"], "wrong"]})
    fake_gpu.cases("Abs", "Neg", "Sin")
    finished = fake_gpu.run()
    assert (finished.code, outcomes(finished)) == (1, {"Abs": "pass", "Neg": "pass", "Sin": "fail"})
    assert {(cell["attempts"][0]["outcome"], cell["flaky"]) for cell in finished.cells} == {("error", False)}
    assert_no_leftovers(fake_gpu)
