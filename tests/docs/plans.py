"""What the tests do with each command and script that the manual prints.

PLANS lists the steps of each page in order, by their first words. A new step fails a test until someone has decided
whether it may run, because some steps would pull images or take hours.
"""

from dataclasses import dataclass, field

from docs.pages import steps


@dataclass(frozen=True)
class Plan:
    starts: str
    #: "ci", "slow", or "never" for a command that is only parsed.
    when: str = "ci"
    code: int = 0
    #: The command sees a fake GPU. Otherwise it sees no GPU, and uses the real TensorRT-RTX.
    gpu: bool = False
    #: Text that the command must print, in addition to the output that the page quotes.
    prints: str = ""
    #: The command is a server, which is ready once it prints `prints`. The next word replaces `address` in later steps.
    serves: bool = False
    address: str = ""
    #: Replacements in the command's text.
    instead: dict[str, str] = field(default_factory=dict)
    #: Replacements that make the command cheaper in CI. The slow test of the page runs it without them.
    instead_in_ci: dict[str, str] = field(default_factory=dict)


def slow(starts, **keys):
    return Plan(starts, "slow", **keys)


def parsed(starts):
    return Plan(starts, "never")


#: The commands of these pages need a GPU or many minutes, and their figures mean nothing on a busy host.
ONLY_PARSED = ("docs/benchmarks.md", "docs/status.md")

PLANS = {
    "README.md": [
        slow("python3 -m pip install nox && python3 -m nox", prints="Report: "),
        parsed("python3 -m pip install nox && python3 -m nox -s tests"),  # It would run this test.
        Plan("trtmatrix report", prints="reports/site/index.html"),
        Plan("trtmatrix run --case shufflenet-v2", prints="2 cells: 2 built", instead_in_ci={"shufflenet-v2": "swish"}),
        slow("trtmatrix bisect swish", prints="First that builds it: rtx-1.5"),  # CI runs it in docs/checking.md.
        Plan("trtmatrix check", code=3, prints="builds, numbers not checked: rtx-1.4"),
        Plan("trtmatrix predict", prints="These are predictions"),
        slow("trtmatrix fix", code=3, prints="Nothing failed"),  # CI runs it in docs/fixing.md.
        slow("trtmatrix upgrade", code=3, prints="Builds on both"),  # CI runs it in tests/test_action.py.
        Plan("trtmatrix compare", prints="model.onnx (fp32): matches"),
        Plan("trtmatrix new", prints="Made cases/my-bug"),
        Plan("trtmatrix doctor", prints="can build engines, but not run them"),
    ],
    "CONTRIBUTING.md": [
        slow("python3 -m venv"),
        slow("pip install"),
        Plan("trtmatrix new"),
        Plan("trtmatrix run", code=1),
        Plan("trtmatrix record"),
        Plan("trtmatrix run", prints="4 known to fail"),
        slow("nox -s lint"),
        parsed("nox -s tests"),  # It would run this test.
        Plan("trtmatrix schema case"),
        Plan("trtmatrix schema catalog"),
    ],
    "docs/checking.md": [
        Plan("import numpy"),
        Plan("trtmatrix check model.onnx", code=1),
        Plan("trtmatrix check --target"),
        Plan("trtmatrix bisect model-int8.onnx"),
        Plan("trtmatrix bisect swish"),
        Plan("trtmatrix reduce"),
        Plan("trtmatrix repro"),
        slow("pip install", code=1),
    ],
    "docs/ci.md": [Plan("import onnx"), Plan("trtmatrix upgrade"), Plan("trtmatrix check")],
    # tests/workflows/contribute/ runs these commands on fewer models.
    "docs/contributing-results.md": [
        parsed("pip install"),
        parsed("trtmatrix contribute --output"),
        parsed("trtmatrix contribute --target"),
        parsed("trtmatrix validate"),
    ],
    "docs/fixing.md": [
        Plan("import onnx"),
        Plan("trtmatrix fix", code=3),
        Plan("trtmatrix list rules", prints="freeze-input"),
        Plan("trtmatrix list rules", prints="expand-scatter-nd"),
        Plan("import onnx_ir"),
    ],
    "docs/hunting.md": [Plan("trtmatrix hunt", prints="graphs 0 to 3", instead={"--time-budget 600": "--graphs 4"})],
    "docs/predicting.md": [Plan("import onnx"), Plan("trtmatrix predict", code=1)],
    "docs/reference/sweep.md": [
        Plan("trtmatrix run --suite operators", prints="built"),
        parsed("trtmatrix run --suite operators-sample"),
        parsed("nox -s conditions"),  # It would write into the source. tests/test_stored_runs.py checks its result.
        Plan("from trtmatrix"),
    ],
    "docs/maintaining.md": [
        Plan("trtmatrix doctor", gpu=True, prints="can reach the compare stage"),
        Plan("nox -s \"ngc(tag='25.06')\"", gpu=True, prints="2 cells: 2 pass"),
        Plan("nox -s nightly", gpu=True, prints="4 cells: 4 pass"),
        Plan("trtmatrix diff", prints="Changes: 4 new."),
        Plan("trtmatrix clean", prints="Would remove 0 old results"),
        Plan("trtmatrix list --tensorrt", prints="ngc-25.03"),
        parsed("trtmatrix list --refresh"),  # It would ask NGC.
        Plan("trtmatrix export", prints="2 of 2 exports are ready"),
        Plan("trtmatrix run --from", gpu=True, prints="2 cells: 2 pass"),
        Plan("trtmatrix run --shard 1/2", prints="built"),
        Plan("trtmatrix run --shard 2/2", prints="built"),
        Plan("trtmatrix merge", prints="Runs added to reports: 2."),
        Plan("trtmatrix diff", prints="The 5 runs from"),
        Plan("mkdir certs"),
        Plan("openssl req"),
        Plan("openssl req"),
        Plan("cd .."),
        Plan(
            "trtmatrix cluster scheduler",
            serves=True,
            prints="Scheduler at",
            instead={"head:8786": "127.0.0.1:0"},
            address="head:8786",
        ),
        Plan("trtmatrix cluster workers", gpu=True, serves=True, prints="Serving"),
        Plan("trtmatrix run --profile nightly --scheduler", prints="4 cells: 4 pass"),
    ],
    "docs/reference/catalogue.md": [
        Plan("trtmatrix run --target ngc-25.01", gpu=True, prints="2 cells: 2 pass"),
        parsed("trtmatrix run --target image:"),  # There is no such registry.
    ],
    "docs/reference/commands.md": [
        Plan("trtmatrix run --case 'topk-*'", prints="known to fail"),
        Plan("trtmatrix run --case layer-normalization", gpu=True, prints="known to fail"),
        slow("trtmatrix run --case view-own-sizes --exporter", prints="torch-1.9"),
        Plan("pytest cases/ -k", prints="built"),
        Plan("pytest cases/gelu", gpu=True, prints="4 passed, 4 xfailed"),
    ],
    "docs/reference/modules.md": [slow("trtmatrix check net.py:make", code=1)],
    "docs/reference/python.md": [
        Plan("import onnx", prints="built"),
        Plan("import trtmatrix", prints="known-failure"),
        Plan("import numpy"),
        Plan("import trtmatrix", prints="1.4.0.76"),
    ],
    "docs/reference/suite.md": [
        slow("trtmatrix run --suite onnx --target rtx-1.7", prints="built"),
        parsed("trtmatrix run --suite onnx --target trt-8.6.0"),  # Ten minutes on a fake would prove nothing.
    ],
}


def planned(page):
    """Return each step of a page with its plan. A file that the reader saves needs no entry in PLANS."""
    plans, pairs = list(PLANS.get(page, ())), []
    for step in steps(page):
        if step.kind == "file" or page in ONLY_PARSED:
            pairs.append((step, Plan(step.title, "never" if page in ONLY_PARSED else "ci")))
            continue
        assert plans and step.title.startswith(plans[0].starts), f"{page}: `{step.title}` needs a plan in {__file__}"
        pairs.append((step, plans.pop(0)))
    assert not plans, f"{page} no longer has `{plans[0].starts}`. Take it out of {__file__}"
    return pairs
