name: gputare
description: Judge a GPU benchmark or compare two, and tell a disturbed runner from a regression.
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: The benchmark, as lines for sh. Without it, the action only installs gputare.
  baseline:
    description: A second benchmark. With it, `command` is compared with this one.
  flags:
    description: Flags of `gputare run`, or of `gputare compare`. They are quoted as in a shell, and nothing is expanded.
  package:
    description: >-
      A wheel, tarball or .deb of gputare, or a folder that holds them. Without it, the action uses the gputare on PATH,
      or else builds its own source.
  working-directory:
    description: Where the benchmarks run.
    default: .

outputs:
  result:
    description: passed, regression, disturbed, inconclusive, failed or error.
    value: ${{ steps.judge.outputs.result }}
  verdict:
    description: clean, contaminated or inconclusive. It is empty if nothing was judged.
    value: ${{ steps.judge.outputs.verdict }}
  exit-code:
    description: The exit code of gputare, which is also that of the step.
    value: ${{ steps.judge.outputs.exit-code }}
  metrics:
    description: A JSON object with each metric's value, or in a comparison its ratio to the baseline.
    value: ${{ steps.judge.outputs.metrics }}
  summary:
    description: The path of the whole result, as JSON.
    value: ${{ steps.judge.outputs.summary }}
  record:
    description: The path of the record, or of a comparison's folder, for `gputare report`.
    value: ${{ steps.judge.outputs.record }}

# Inputs reach the scripts only as variables. With exec, the signal of a cancelled job reaches them too.
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: exec python3 "$GITHUB_ACTION_PATH/packaging/action/install.py"
      env:
        INPUT_PACKAGE: ${{ inputs.package }}
    - id: judge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: exec python3 "$GITHUB_ACTION_PATH/packaging/action/judge.py"
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_FLAGS: ${{ inputs.flags }}
