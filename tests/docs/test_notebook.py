"""The notebook for Colab cannot run here, so its format and its commands are checked."""

import shlex

import nbformat

from docs import command_syntax
from support.project import ROOT


def test_the_notebook_is_valid_and_its_commands_are_well_formed():
    notebook = nbformat.read(ROOT / "docs/contribute.ipynb", as_version=nbformat.NO_CONVERT)
    nbformat.validate(notebook)
    settings, commands = {}, []
    for cell in (each for each in notebook.cells if each.cell_type == "code"):
        assert cell.outputs == []
        lines = cell.source.splitlines()
        code = "\n".join(line for line in lines if not line.startswith("!"))
        compile(code, cell.id, "exec")
        if cell.id == "settings":
            exec(code.replace('REPOSITORY = ""', 'REPOSITORY = "file:///clone"'), settings)
        commands += [line[1:].format_map(settings) for line in lines if line.startswith("!")]
    for command in commands:
        if not command.startswith("nvidia-smi"):
            command_syntax.check_line(command)
    *_, option, output = shlex.split(commands[-1])
    assert option == "--output" and f'files.download("{output}")' in notebook.cells[-1].source
