# docs/ci.md says how to use it.
name: trtmatrix
description: Check your models on TensorRT releases, or fail if an upgrade would break one.

inputs:
  models:
    description: The models, one path or glob on each line.
    required: true
  from:
    description: The target in use. With `to`, the action runs `trtmatrix upgrade`.
    default: ""
  to:
    description: The target to move to.
    default: ""
  targets:
    description: Without `from` and `to`, the targets of `trtmatrix check`, one on each line.
    default: ""
  require:
    description: The stage that the runner must reach. `build` accepts a runner with no GPU, which checks no numbers.
    default: compare
  options:
    description: More options of the command, quoted as in a shell. Nothing in them is expanded.
    default: ""

outputs:
  exit-code:
    description: The exit code of the command. The step fails unless it is 0.
    value: ${{ steps.gate.outputs.exit-code }}
  markdown:
    description: The path of the Markdown summary. Empty if none was written.
    value: ${{ steps.gate.outputs.markdown }}
  junit:
    description: The path of the JUnit file. Empty if none was written.
    value: ${{ steps.gate.outputs.junit }}
  json:
    description: The path of the JSON file. Empty if none was written.
    value: ${{ steps.gate.outputs.json }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@v7

    - name: Install trtmatrix
      shell: bash
      run: |
        uv venv --no-project --allow-existing --python '>=3.11' "$RUNNER_TEMP/trtmatrix-venv"
        uv pip install --python "$RUNNER_TEMP/trtmatrix-venv" "$GITHUB_ACTION_PATH"

    # The inputs arrive as variables, so that no shell reads their text as code.
    - name: Run trtmatrix
      id: gate
      shell: bash
      env:
        INPUT_MODELS: ${{ inputs.models }}
        INPUT_FROM: ${{ inputs.from }}
        INPUT_TO: ${{ inputs.to }}
        INPUT_TARGETS: ${{ inputs.targets }}
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_OPTIONS: ${{ inputs.options }}
      run: exec "$RUNNER_TEMP/trtmatrix-venv/bin/python" "$GITHUB_ACTION_PATH/.github/gate.py"
