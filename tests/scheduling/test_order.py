"""The order of cells, and the number of workers, as a real run shows them."""

import standin
from standin import Fault


def cells_parsed(lab):
    return [
        each for each in standin.events(lab.python) if each["stage"] == "parse" and each["operators"] != ["MaxPool"]
    ]


def test_by_default_a_slow_cell_is_joined_on_its_gpu(lab):
    lab.install({"Abs": Fault("hang")})
    lab.cases("Abs", toml="timeout = 600")
    lab.cases("Neg")
    with lab.project.start("run", "--case", "op-*", "--target", "trt") as process:
        first = next(line for line in process.stdout if line.startswith("["))
        process.terminate()
        process.communicate()
    assert "op-Neg" in first
    assert ": pass" in first


def test_the_cell_that_took_longest_last_time_starts_first(lab):
    lab.install({"Sin": Fault("slow", amount=6)})
    lab.cases("Abs", "Neg", "Sin")
    lab.run()
    lab.install()
    before = len(cells_parsed(lab))
    assert lab.run("--fresh").code == 0
    assert [each["operators"] for each in cells_parsed(lab)[before:]].index(
        ["Sin"]
    ) <= 1  # One starts as others export.
