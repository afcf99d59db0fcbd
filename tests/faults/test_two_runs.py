"""Runs that share a store and a cache at the same time."""

import pytest

import standin
from faults.watching import assert_tidy, gate, outcomes, reused, started, stored
from standin import Fault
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


def test_two_runs_share_one_install_the_same_exports_and_one_site(lab):
    shared = {"Abs": "pass", "Cos": "crash", "Sin": "fail", "Tanh": "pass"}
    lab.catalogue_wheel()
    lab.cases(*shared)
    for name, operator in (("first", "Exp"), ("second", "Neg")):
        lab.project.graph_case(name, f"y = {operator}(x)")
    with gate(lab) as held:
        lab.install({"Sin": "wrong", "Cos": "segfault", "Tanh": Fault("wait", message=str(held))})
        with (
            started(lab.project, *lab.arguments("--case", "first"), name="first") as first,
            started(lab.project, *lab.arguments("--case", "second"), name="second") as second,
        ):
            first.until(lambda: len(lab.builds("Tanh")) == 2)  # From here they race to the site.
            held.unlink()
            finished = {"first": first.finish(), "second": second.finish()}
    for name, each in finished.items():
        assert (each.code, outcomes(each)) == (1, shared | {name: "pass"})
    assert sum(each.text.count("installing") for each in finished.values()) == 1
    assert len(list(lab.cache.glob("exports/*/export.json"))) == len(shared) + 2
    runs = Store(lab.store).runs()
    assert [(run.is_complete(), len(list(run.results()))) for run in runs] == [(True, len(shared) + 1)] * 2
    assert {"first.html", "second.html"} <= {page.name for page in lab.store.glob("site/*/*.html")}
    assert_tidy(lab)
    assert reused(lab.run("--case", "first", "--case", "second")) == {*shared, *finished}


@pytest.mark.slow
def test_a_run_leaves_alone_what_an_earlier_one_still_uses(lab):
    """The file that a case imports is edited in between, so the two runs mean different graphs by one name."""
    lab.cases("edited")
    lab.project.write("cases/op-edited/model.py", IMPORTING_MODEL)
    lab.project.write("library/choices.py", "OPERATOR = 'Abs'")
    other = standin.make(lab.folder / "other")
    with gate(lab) as held:
        lab.install({"Abs": Fault("wait", message=str(held)), "Sin": "wrong"})
        lab.project.write("containers/other.toml", f'[targets.other]\ninterpreter = "{other}"')
        with started(lab.project, *lab.arguments()) as earlier:
            earlier.until(lambda: lab.builds("Abs"))
            lab.project.write("library/choices.py", "OPERATOR = 'Sin'")
            assert lab.project.run("--case", "op-edited", "--target", "other").code == 0
            held.unlink()
            assert outcomes(earlier.finish()) == {"edited": "pass"}
    assert [len(list(run.results())) for run in Store(lab.store).runs()] == [1, 1]
    assert stored(lab) == {"edited": "pass"}
    assert outcomes(lab.run()) == {"edited": "fail"}
    assert_tidy(lab)
