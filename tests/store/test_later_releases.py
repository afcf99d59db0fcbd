"""A store that a later release has written to still opens, and names print on any terminal."""

import json
import subprocess
import sys

from support import networks
from support.fake_results import add_run, cell
from trtmatrix import load_results
from trtmatrix.config.case import CaseFile

KNOWN = {"product": "tensorrt", "stage": "parse", "message": "axis", "evidence": "measured"}


def test_unknown_keys_values_and_lines_are_passed_over(project):
    out = project.folder / "reports"
    case = CaseFile.model_validate({"title": "Pooling", "expect": [KNOWN], "variants": {"other": {}}})
    results = [cell("fail parse bad axis"), cell("pass", target="b"), cell("pass", target="c")]
    add_run(out, "1", results, cases={"pool": case}, finish=False)
    (path,) = (out / "runs").glob("*.jsonl")
    header, stored, first, second, third = map(json.loads, path.read_text().splitlines())
    file = stored["case"]["file"]
    for table in (header["run"], file, file["expect"][0], file["variants"]["other"], first["cell"]):
        table["novelty"] = {"a": 1}
    file["expect"].append(KNOWN | {"product": "tensorrt-next", "stage": "quantize"})
    first["cell"]["attempts"][0] |= {"novelty": 1, "reason": "new-reason", "seconds": {"quantize": 1.0}}
    second["cell"]["attempts"][0] |= {"outcome": "degraded", "stage": "quantize"}
    third["cell"] |= {"frontend": "next", "precision": "fp4", "settings": {"novelty": True}}
    third["cell"]["observed"] |= {"product": "tensorrt-next", "reach": "quantize"}
    lines = (header, stored, {"novelty": {}}, first, second, third)
    path.write_text("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))

    assert list(load_results(out)["outcome"]) == ["fail", "skipped", "pass"]
    assert project.command("report").code == 0
    assert "Pooling" in (out / "site" / "index.html").read_text()
    assert project.with_json("diff").cell(target="trt")["status"] == "known-failure"


def test_a_name_that_the_terminal_cannot_show_is_escaped(project):
    networks.simple(project.folder / "模型.onnx")
    command = [sys.executable, "-m", "trtmatrix", "check", "模型.onnx", "--target", "rtx-1.7", "--require", "build"]
    variables = project.environment | {"PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([*command, "--json", "out.json"], cwd=project.folder, env=variables, capture_output=True)
    assert (done.returncode, rb"\u6a21\u578b" in done.stdout) == (0, True), done.stderr
    assert json.loads((project.folder / "out.json").read_bytes())["cells"][0]["case"] == "模型"
