name: rebut verify
description: Have AI agents argue over a pull request, check their evidence, and gate the merge on the verdict.

inputs:
  agents:
    description: One `--agent` value a line, such as `anthropic:claude-sonnet-4-5`. Give keys as `env`.
    required: true
  question:
    description: What to ask. The default is whether the change is correct.
    default: ""
  base:
    description: The commit to compare with.
    default: ${{ github.event.pull_request.base.sha }}
  guards:
    description: One command a line that runs the project's tests, in the sandbox.
    default: ""
  max-cost:
    description: Stop, and fail, once the debate has spent this many US dollars.
    default: ""
  upload-sarif:
    description: Send the findings to code scanning. The job needs the `security-events` permission.
    default: "true"

outputs:
  verdict:
    description: SAFE, RISKY or NEEDS_HUMAN; empty if the debate did not finish.
    value: ${{ steps.verify.outputs.verdict }}
  sarif:
    description: The path of the findings as SARIF; empty if the debate did not finish.
    value: ${{ steps.verify.outputs.sarif }}

runs:
  using: composite
  steps:
    # Away from the checkout, whose settings and modules must not reach the installer.
    - name: Install rebut
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        python3 -I -m venv "$RUNNER_TEMP/rebut-uv"
        "$RUNNER_TEMP/rebut-uv/bin/pip" install --quiet uv
        UV_PROJECT_ENVIRONMENT="$RUNNER_TEMP/rebut" "$RUNNER_TEMP/rebut-uv/bin/uv" sync --quiet --frozen --no-dev --no-editable

    - name: Verify
      id: verify
      shell: bash
      env:
        INPUT_AGENTS: ${{ inputs.agents }}
        INPUT_QUESTION: ${{ inputs.question }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_GUARDS: ${{ inputs.guards }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
      run: bash "$GITHUB_ACTION_PATH/action/verify.sh" "$RUNNER_TEMP/rebut/bin/rebut"

    - name: Upload the findings
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.verify.outputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.verify.outputs.sarif }}
        category: rebut
