"""Observes what trtmatrix offers. The tests observe today's code with the functions that recorded commit 4042542.

Run as a module with that commit's code, it writes the record again. README.md has the command.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import trtmatrix
from compatibility.fixed_store import DATA, FIRST_NIGHT, project_with_store, succeed, write_packed
from compatibility.shapes import field_types, schema_outline
from trtmatrix.worker.draw import Draw

RELEASE = DATA / "first_release"
SECTIONS = ("targets", "exporters", "profiles")
#: TensorRT-RTX builds it from 1.5 on, so a bisection has something to find.
SWISH = '<ir_version: 11, opset_import: ["": 24]> g (float[4,16] x) => (float[4,16] y) { y = Swish(x) }'


def commands(project, words=()):
    """Return the flags of each command in its help, and whether each takes a value."""
    text = succeed(project, *words, "--help")
    options, _, below = text.partition("\nOptions:\n")[2].partition("\nCommands:\n")
    flags = {}
    for spellings, value in re.findall(r"^  (-[\w-]+(?:, -[\w-]+)*)( \S)?", options, re.MULTILINE):
        flags |= dict.fromkeys(spellings.split(", "), bool(value))
    found = {" ".join(words): flags}
    for name in re.findall(r"^  (\w+)", below, re.MULTILINE):
        found |= commands(project, (*words, name))
    return found


def _module(project, *arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=project.folder, env=project.environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def nox_sessions(project, root):
    """With --json, Nox would list only the default session."""
    return re.findall(r"^[*-] (\S+)", _module(project, "nox", "-f", root / "noxfile.py", "--list"), re.MULTILINE)


def pytest_options(project):
    """Return whether each option takes a value."""
    found = re.findall(r"^  (--trtmatrix-[\w-]+)([= ]\S)?", _module(project, "pytest", "--help"), re.MULTILINE)
    return {option: bool(value) for option, value in found}


def schema(project, kind):
    return schema_outline(json.loads(succeed(project, "schema", kind)))


def draws():
    """Return what one generator gives to a series of calls, so that the state that each leaves counts too."""
    draw = Draw(7)
    arrays = {
        "floats": draw.floats(2, 3),
        "scalar": draw.floats(),
        "uniform": draw.uniform(-2, 5, 3, 2),
        "integers": draw.integers(1000, 2, 4),
        "spaced": draw.spaced(-1, 1, 2, 5),
        "image": draw.image(2, 3, 20, 33),
        "rng": draw.rng.standard_normal(3),
    }
    return {
        name: {
            "dtype": str(array.dtype),
            "shape": list(array.shape),
            "first": array.ravel()[:10].tolist(),
            "sha256": hashlib.sha256(array.tobytes()).hexdigest(),
        }
        for name, array in arrays.items()
    }


def results(store, **options):
    frame = trtmatrix.load_results(store, **options)
    return {
        # The unit of a date is pandas's own choice, and differs between its releases.
        "dtypes": {column: re.sub(r"\[\w?s, ", "[", str(dtype)) for column, dtype in frame.dtypes.items()},
        "rows": json.loads(frame.to_json(orient="records", date_format="iso")),
    }


def site(project):
    """Return the pages, the cells' ids, and the fields of compat.json."""
    succeed(project, "report")
    folder = project.folder / "reports/site"
    pages = [path.relative_to(folder).as_posix() for end in ("html", "json") for path in folder.rglob(f"*.{end}")]
    scripts = "".join(path.read_text(encoding="utf-8") for path in folder.rglob("*.js"))
    return {
        "pages": sorted(pages),
        "cell_ids": sorted(set(re.findall(r'"([0-9a-f]{14})\\?":', scripts))),
        "fields": field_types(json.loads((folder / "compat.json").read_bytes())),
    }


def documents(project):
    """Return what each command writes with --json. The project gets the release's own export and store."""
    for name in ("export", "store"):
        shutil.copytree(RELEASE / name, project.folder / name)
    shutil.copy(next((RELEASE / "export").glob("*/model.onnx")), project.folder)
    project.graph_case("own-swish", graph=SWISH)
    checking = ["--require=build", "--portability", "--trtexec=trtexec --useCudaGraph"]
    lines = {
        "run": ["--from=export", "--target=rtx-1.7", "--out=store", "--fresh"],
        "check": ["model.onnx", "--target=rtx-1.7", *checking],
        "bisect": ["own-swish", "--target=rtx-1.4", "--target=rtx-1.7"],
        "diff": [FIRST_NIGHT],
        "list": [],
    }
    return {command: project.with_json(command, *arguments) for command, arguments in lines.items()}


def document_fields(command, finished):
    assert finished.document is not None, finished.text
    fields = field_types(finished.document)
    # What lies deeper in a listing, and which packages a target has, are data.
    depth = 2 if command == "list" else 99
    return {path: types for path, types in fields.items() if path.count("/") <= depth and "/versions/" not in path}


def _write_store_and_export(project):
    shutil.rmtree(RELEASE, ignore_errors=True)
    succeed(project, "new", "first-release", "--graph")
    succeed(project, "export", "--case=first-release", "--output=export")
    succeed(project, "run", "--from=export", "--target=rtx-1.7", "--out=store", "--json=run.json")
    for name in ("cases", "export", "store/runs"):
        shutil.copytree(project.folder / name, RELEASE / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    shutil.copy(project.folder / "run.json", RELEASE)


def _record(scratch):
    root = Path(trtmatrix.__file__).parents[2]
    if (root / "tests/compatibility").exists():
        sys.exit("This is today's code. Put the matrix/ folder of commit 4042542 on PYTHONPATH.")
    _write_store_and_export(project_with_store(scratch / "writing"))
    project = project_with_store(scratch / "reading")
    finished = documents(project)
    record = {
        "commands": commands(project),
        "nox_sessions": nox_sessions(project, root),
        "pytest_options": pytest_options(project),
        "public_names": trtmatrix.__all__,
        "draws": draws(),
        "schemas": {kind: schema(project, kind) for kind in ("case", "catalog")},
        "names": {kind: [entry["name"] for entry in finished["list"].document[kind]] for kind in SECTIONS},
        # The code of `check` depends on whether this host can build a version-compatible engine.
        "exit_codes": {command: each.code for command, each in finished.items() if command != "check"},
        "fields": {command: document_fields(command, each) for command, each in finished.items()},
        "site": site(project),
        "own_results": results(RELEASE / "store"),
        "history": results(DATA / "store", history=True),
    }
    write_packed(RELEASE / "record.json.xz", json.dumps(record, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        _record(Path(folder))
