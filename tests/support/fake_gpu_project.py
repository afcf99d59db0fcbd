import fake_tensorrt
from fake_tensorrt.wheel import make_wheel


class FakeGpuProject:
    """A project with a fake GPU, and a fake TensorRT catalogued as `trt`."""

    def __init__(self, project):
        self.project = project
        self.folder = project.folder.parent
        self.cache, self.tmp, self.store = self.folder / "cache", self.folder / "tmp", project.folder / "reports"
        project.variables |= fake_tensorrt.gpu_variables(self.folder)
        project.variables |= {"TRTMATRIX_CACHE": str(self.cache), "TMPDIR": str(self.tmp)}
        self.tmp.mkdir()
        self.python = self.install()
        self.catalogue()

    def install(self, faults=None, version="10.8.0.43"):
        return fake_tensorrt.make(self.folder / "trt", version, faults)

    def catalogue(self, extra=""):
        self.project.write("containers/fake.toml", f'[targets.trt]\ninterpreter = "{self.python}"\n{extra}')

    def catalogue_wheel(self):
        """Make `trt` a virtual environment, which uv installs from a wheel of the fake TensorRT."""
        wheel = make_wheel(self.folder)
        self.project.variables["UV_CACHE_DIR"] = str(self.folder / "uv")
        entry = f'pip = ["{wheel}"]\nenv = {{ FAKE_TENSORRT = "{self.python.parents[1]}" }}'
        self.project.write("containers/fake.toml", f"[targets.trt]\n{entry}")

    def cases(self, *operators, toml=""):
        """Add a case `op-NAME` of one node for each operator."""
        for operator in operators:
            self.project.graph_case(f"op-{operator}", f"y = {operator}(x)", toml=toml)

    def arguments(self, *more):
        return ("--case", "op-*", "--target", "trt", "--jobs", "1", *more)

    def run(self, *more):
        return self.project.run(*self.arguments(*more))

    def builds(self, operator):
        """Return an event for each time that the fake TensorRT parsed a model with this operator."""
        return [
            each
            for each in fake_tensorrt.events(self.python)
            if each["stage"] == "parse" and operator in each["operators"]
        ]


def verdicts(finished):
    return {cell["case"].removeprefix("op-"): (cell["outcome"], cell["stage"]) for cell in finished.cells}
