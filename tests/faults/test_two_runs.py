"""Runs that share a store and a cache at the same time."""

import pytest

import fake_tensorrt
from fake_tensorrt import Fault
from faults.processes import assert_no_leftovers, gate, outcomes, reused, started, stored
from trtmatrix.store.store import Store

IMPORTING_MODEL = """
    import sys
    from pathlib import Path

    sys.path.append(str(Path(__file__).parents[2] / "library"))
    from choices import OPERATOR

    def build():
        return f"g (float[4,16] x) => (float[4,16] y) {{ y = {OPERATOR}(x) }}"

    def inputs(draw):
        return [{"x": draw.floats(4, 16)}]
"""


def test_two_runs_share_one_install_the_same_exports_and_one_site(fake_gpu):
    shared = {"Abs": "pass", "Cos": "crash", "Sin": "fail", "Tanh": "pass"}
    fake_gpu.catalogue_wheel()
    fake_gpu.cases(*shared)
    for name, operator in (("first", "Exp"), ("second", "Neg")):
        fake_gpu.project.graph_case(name, f"y = {operator}(x)")
    with gate(fake_gpu) as held:
        fake_gpu.install({"Sin": "wrong", "Cos": "segfault", "Tanh": Fault("wait", message=str(held))})
        with (
            started(fake_gpu.project, *fake_gpu.arguments("--case", "first"), name="first") as first,
            started(fake_gpu.project, *fake_gpu.arguments("--case", "second"), name="second") as second,
        ):
            first.until(lambda: len(fake_gpu.builds("Tanh")) == 2)  # From here they race to the site.
            held.unlink()
            finished = {"first": first.finish(), "second": second.finish()}
    for name, each in finished.items():
        assert (each.code, outcomes(each)) == (1, shared | {name: "pass"})
    assert sum(each.text.count("installing") for each in finished.values()) == 1
    assert len(list(fake_gpu.cache.glob("exports/*/export.json"))) == len(shared) + 2
    runs = Store(fake_gpu.store).runs()
    assert [(run.is_complete(), len(list(run.results()))) for run in runs] == [(True, len(shared) + 1)] * 2
    assert {"first.html", "second.html"} <= {page.name for page in fake_gpu.store.glob("site/*/*.html")}
    assert_no_leftovers(fake_gpu)
    assert reused(fake_gpu.run("--case", "first", "--case", "second")) == {*shared, *finished}


@pytest.mark.slow
def test_a_run_leaves_alone_what_an_earlier_one_still_uses(fake_gpu):
    """The file that a case imports is edited in between, so the two runs mean different graphs by one name."""
    fake_gpu.cases("edited")
    fake_gpu.project.write("cases/op-edited/model.py", IMPORTING_MODEL)
    fake_gpu.project.write("library/choices.py", "OPERATOR = 'Abs'")
    other = fake_tensorrt.make(fake_gpu.folder / "other")
    with gate(fake_gpu) as held:
        fake_gpu.install({"Abs": Fault("wait", message=str(held)), "Sin": "wrong"})
        fake_gpu.project.write("containers/other.toml", f'[targets.other]\ninterpreter = "{other}"')
        with started(fake_gpu.project, *fake_gpu.arguments()) as earlier:
            earlier.until(lambda: fake_gpu.builds("Abs"))
            fake_gpu.project.write("library/choices.py", "OPERATOR = 'Sin'")
            assert fake_gpu.project.run("--case", "op-edited", "--target", "other").code == 0
            held.unlink()
            assert outcomes(earlier.finish()) == {"edited": "pass"}
    assert [len(list(run.results())) for run in Store(fake_gpu.store).runs()] == [1, 1]
    assert stored(fake_gpu) == {"edited": "pass"}
    assert outcomes(fake_gpu.run()) == {"edited": "fail"}
    assert_no_leftovers(fake_gpu)
