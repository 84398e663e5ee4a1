name: rebut verify
description: Have AI agents argue over a pull request, check their evidence, and gate the merge on the verdict.

inputs:
  agents:
    description: >-
      One `--agent` value a line, such as `anthropic:MODEL`. Give keys as `env`. It may be left out only with a
      team's server, which REBUT_SERVER and REBUT_TOKEN in `env` name.
    default: ""
  effort:
    description: quick, standard or thorough. The default is that of `rebut.toml` on the base, or else standard.
    default: ""
  question:
    description: What to ask. The default is whether the change is correct.
    default: ""
  base:
    description: The commit to compare with. The default is the one that the pull request was merged into.
    default: ${{ github.event.pull_request.base.sha }}
  guards:
    description: One command a line that runs the project's tests, in the sandbox.
    default: ""
  allow:
    description: What `[run]` in the base's `rebut.toml` may do, as REBUT_ALLOW, such as `install`.
    default: ""
  max-cost:
    description: Stop, and fail, once the debate has spent this many US dollars.
    default: ""
  post:
    description: Write the review on the pull request. The job needs the `pull-requests` permission.
    default: "true"
  github-token:
    description: The token for posting. The step that runs agents and tests does not get it.
    default: ${{ github.token }}
  remember:
    description: Carry proofs from one push to the next, in the workflow's cache.
    default: "true"
  set-up-sandbox:
    description: Install bubblewrap on GitHub's own Linux runners, so that tests have loopback and Unix sockets.
    default: "true"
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
  result:
    description: The path of the result as JSON; empty if the debate did not finish.
    value: ${{ steps.verify.outputs.result }}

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

    # It changes the machine, so never one that outlives the job.
    - name: Set up the sandbox
      if: ${{ inputs.set-up-sandbox == 'true' && runner.os == 'Linux' && runner.environment == 'github-hosted' }}
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/action/sandbox.sh"

    - name: Restore the last push's proofs
      if: ${{ inputs.remember == 'true' && github.event.pull_request.number }}
      id: memory
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/rebut-memory
        key: rebut-${{ github.event.pull_request.number }}-${{ github.job }}--${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: rebut-${{ github.event.pull_request.number }}-${{ github.job }}--

    # In a step of its own, so that the token stays away from the change's code and the agents.
    - name: Read the open threads
      if: ${{ inputs.post == 'true' && github.event.pull_request.number }}
      id: threads
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        PULL_URL: ${{ github.event.pull_request.html_url }}
      run: '"$RUNNER_TEMP/rebut/bin/python" -I "$GITHUB_ACTION_PATH/action/threads.py"'

    - name: Verify
      id: verify
      shell: bash
      env:
        INPUT_AGENTS: ${{ inputs.agents }}
        INPUT_EFFORT: ${{ inputs.effort }}
        INPUT_QUESTION: ${{ inputs.question }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_GUARDS: ${{ inputs.guards }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_REMEMBER: ${{ inputs.remember }}
        PULL_URL: ${{ github.event.pull_request.html_url }}
        PULL_BASE: ${{ github.event.pull_request.base.sha }}
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
        REBUT_OPEN_THREADS: ${{ steps.threads.outputs.fingerprints }}
      run: bash "$GITHUB_ACTION_PATH/action/verify.sh" "$RUNNER_TEMP/rebut/bin/rebut"

    - name: Keep the proofs for the next push
      if: ${{ !cancelled() && steps.verify.outputs.remembered == 'true' && steps.memory.outputs.cache-primary-key }}
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/rebut-memory
        key: ${{ steps.memory.outputs.cache-primary-key }}

    - name: Post the review
      if: ${{ !cancelled() && inputs.post == 'true' && steps.verify.outputs.id && github.event.pull_request.number }}
      shell: bash
      env:
        GH_TOKEN: ${{ inputs.github-token }}
        DEBATE: ${{ steps.verify.outputs.id }}
        PULL_URL: ${{ github.event.pull_request.html_url }}
      run: bash "$GITHUB_ACTION_PATH/action/post.sh" "$RUNNER_TEMP/rebut/bin/rebut"

    # A private repository has code scanning only where it is paid for, and that must not fail a SAFE job.
    - name: Upload the findings
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.verify.outputs.alerts }}
      continue-on-error: true
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.verify.outputs.alerts }}
        category: rebut
