"""The real Polygraphy: on the real TensorRT-RTX as far as a host without a GPU gets, and on the fake beyond."""

import json

import pytest

import fake_tensorrt
from trtmatrix.worker.job import CellReply
from worker.frontend_checks import BATCHES, DYNAMIC, NEG, FrontendChecks, X
from worker.worker_client import Target, graph, installed, site_packages

POLYGRAPHY = "polygraphy==0.53.6"


@pytest.fixture(scope="module")
def packages():
    return [site_packages(installed(POLYGRAPHY))]


class TestOnTheFake(FrontendChecks):
    @pytest.fixture(scope="class", params=["8.5.3.1", "11.0.0.114"])
    @classmethod
    def target(cls, request, tmp_path_factory, packages):
        python = fake_tensorrt.make(tmp_path_factory.mktemp("trt"), request.param, packages=packages)
        with Target(python, "polygraphy") as target:
            yield target


def test_it_is_unsupported_on_a_release_that_it_has_dropped(tmp_path, packages):
    with Target(fake_tensorrt.make(tmp_path, "8.4.1.5", packages=packages), "polygraphy") as target:
        assert target.identity.frontend_problem == "Polygraphy 0.53.6 needs TensorRT 8.5 or newer"


class TestOnRtx:
    @pytest.fixture(scope="class", params=["python", "polygraphy"])
    @classmethod
    def target(cls, request):
        with Target(installed("tensorrt-rtx-cu13==1.7.1.116", POLYGRAPHY, "numpy"), request.param) as target:
            yield target

    def test_static_and_dynamic_models_are_built(self, target):
        for model, samples in ((NEG, [X]), (DYNAMIC, BATCHES)):
            engine = target.worker.scratch / "model.engine"
            engine.unlink(missing_ok=True)
            cell = target.run(model, *samples, run=False, settings={"optimization_level": 0})
            built = CellReply(strongly_typed=True, may_use_tf32=True, precision_built="tf32", healthy=True)
            assert (cell.response.stage, json.dumps(cell.reply)) == ("build", json.dumps(built))
            assert engine.stat().st_size > 1000

    def test_a_rejection_has_its_cause(self, target):
        model = graph("g (float[4] x) => (float[4] y) { y = custom.Mine(x) }")
        cell = target.run(model, X, run=False)
        assert cell.response.stage == "parse"
        assert cell.rejection
        assert "plugin" in cell.cause.lower()
