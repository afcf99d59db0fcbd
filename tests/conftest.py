import pytest
from hypothesis import HealthCheck, settings

from running.lab import Lab
from support.project import Project

pytest_plugins = ["containers.fixtures"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    """An empty working directory in which to run the real command."""
    return Project(tmp_path / "project")


@pytest.fixture
def lab(project):
    return Lab(project)
