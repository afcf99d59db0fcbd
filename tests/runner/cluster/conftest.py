import pytest

from runner.cluster.local_cluster import OPERATORS


@pytest.fixture
def main_process(project):
    """A project with one small case for each operator."""
    for operator in OPERATORS:
        project.graph_case(f"op-{operator.lower()}", f"y = {operator}(x)")
    return project
