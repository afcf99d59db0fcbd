"""A case's `model.py` can do anything, but must not change the verdict of another case."""

from support.fake_gpu_project import verdicts

FORKING = "import os\nos.fork()\n"


def test_a_model_file_that_forks_sleeps_or_reads_input_harms_no_other_case(fake_gpu):
    preambles = {"Abs": FORKING, "Cos": "import time\ntime.sleep(3600)\n", "Exp": "input('size? ')\n"}
    fake_gpu.install({"Neg": "wrong"})
    fake_gpu.cases("Abs", "Exp", "Neg", "Sin")
    fake_gpu.cases("Cos", toml="timeout = 5")
    for operator, preamble in preambles.items():
        path = fake_gpu.project.folder / f"cases/op-{operator}/model.py"
        path.write_text(preamble + path.read_text())
    finished = fake_gpu.run()
    found = {name: outcome for name, (outcome, _) in verdicts(finished).items()}
    assert found == {"Abs": "pass", "Cos": "error", "Exp": "error", "Neg": "fail", "Sin": "pass"}, finished.text
    assert "5 s" in finished.cell(case="op-Cos")["message"]
    assert "EOFError" in finished.cell(case="op-Exp")["message"]
