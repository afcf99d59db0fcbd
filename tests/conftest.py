import inspect
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support.fake_gpu_project import FakeGpuProject
from support.project import Project

TESTS = Path(__file__).parent

pytest_plugins = ["environments.docker.fixtures"]

# Each new Python that imports numpy would otherwise start a thread for each core, and those threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    """Send the tests that share a module or session fixture, such as the Docker daemon, to one xdist worker."""
    for item in items:
        fixtures = item._fixtureinfo.name2fixturedefs
        shared = [fixtures[name][-1] for name in item.fixturenames if name in fixtures]
        files = [Path(inspect.getfile(fixture.func)) for fixture in shared if fixture.scope != "function"]
        if groups := [path.relative_to(TESTS).as_posix() for path in files if path.is_relative_to(TESTS)]:
            item.add_marker(pytest.mark.xdist_group(groups[0]))


@pytest.fixture
def project(tmp_path):
    """An empty working directory in which to run the real command."""
    return Project(tmp_path / "project")


@pytest.fixture
def fake_gpu(project):
    """The same project, with a fake GPU and a fake TensorRT."""
    return FakeGpuProject(project)
