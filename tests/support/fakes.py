"""Gives a project a GPU, and targets that misbehave on request."""

import os
import subprocess

import fake_tensorrt


def add_targets(project, **releases):
    """Catalogue each `name=(version, faults)`, and return their interpreters by name."""
    project.variables |= fake_tensorrt.gpu_variables(project.folder.parent)
    pythons = {name: fake_tensorrt.make(project.folder.parent / name, *each) for name, each in releases.items()}
    entries = (
        f'[targets.{name}]\nproduct = "tensorrt"\nversion = "{releases[name][0]}"\ninterpreter = "{python}"\n'
        for name, python in pythons.items()
    )
    project.write("containers/fake_tensorrts.toml", "\n".join(entries))
    return pythons


def run_script(python, folder):
    """Run a reproducer from another folder, and return its exit code and last line."""
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([python, folder / "repro.py"], cwd="/", env=variables, capture_output=True, text=True)
    assert not done.stderr
    return done.returncode, done.stdout.splitlines()[-1]
