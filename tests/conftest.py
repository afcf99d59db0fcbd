import os

import pytest
from hypothesis import HealthCheck, settings

from support.fake_gpu_project import FakeGpuProject
from support.project import Project

pytest_plugins = ["environments.docker.fixtures"]

# Each new Python that imports numpy would otherwise start a thread for each core, and those threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def project(tmp_path):
    """An empty working directory in which to run the real command."""
    return Project(tmp_path / "project")


@pytest.fixture
def fake_gpu(project):
    return FakeGpuProject(project)
