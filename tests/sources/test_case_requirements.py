"""The packages that a case lists, and what is said if one is missing."""

import pytest

from trtmatrix.config.case import CaseSpec


def test_a_requirement_must_be_one():
    with pytest.raises(ValueError, match="not a requirement"):
        CaseSpec(requirements=["--index-url=elsewhere"])


def test_an_existing_python_is_checked_and_named(fake_gpu):
    project = fake_gpu.project
    project.graph_case("op-has", toml='requirements = ["numpy>=1", "other; python_version < \'3\'"]')
    project.graph_case("op-old", toml='requirements = ["numpy<1"]')
    project.graph_case("op-lacks", toml='requirements = ["not-installed"]')
    project.graph_case("op-unlisted")
    project.write("cases/op-unlisted/model.py", "import not_installed")
    finished = fake_gpu.run()
    cells = {cell["case"].removeprefix("op-"): cell for cell in finished.cells}
    assert (finished.code, cells.pop("has")["outcome"]) == (3, "pass")
    assert {cell["outcome"] for cell in cells.values()} == {"error"}
    assert "needs numpy<1, and the Python that runs trtmatrix has numpy" in cells["old"]["message"]
    assert "needs not-installed, and the Python that runs trtmatrix lacks it" in cells["lacks"]["message"]
    assert "'not_installed' in the Python that runs trtmatrix" in cells["unlisted"]["message"]


@pytest.mark.slow
def test_requirements_are_installed_into_a_copy_of_the_exporter(project):
    model = """
        import torch
        from einops.layers.torch import Rearrange

        build = lambda: Rearrange("a b -> b a")
        inputs = lambda draw: [{"x": draw.floats(2, 8)}]
    """
    for name, toml in {"listed": 'requirements = ["einops==0.8.1"]', "unlisted": ""}.items():
        project.write(f"cases/t-{name}/model.py", model)
        project.write(f"cases/t-{name}/case.toml", f'title = "{name}"\n{toml}')
    finished = project.run("--case", "t-*", "--target", "rtx-1.7")
    assert finished.cell(case="t-listed", exporter="torch-2.14")["outcome"] in ("built", "pass")
    assert "'einops' in the exporter torch-2.14" in finished.cell(case="t-unlisted")["message"]
    assert "`requirements` in case.toml" in finished.text
