#!/usr/bin/env bash
# The GitHub Action's one step. It runs REBUT verify, and exits with that command's status.
set -euo pipefail
rebut=$1

refuse() {
    echo "::error::$1"
    exit 2
}

case $GITHUB_EVENT_NAME in
pull_request_target | workflow_run | issue_comment)
    refuse "On $GITHUB_EVENT_NAME a fork's code would run beside this repository's secrets. Use pull_request." ;;
esac
[ -n "$INPUT_BASE" ] || refuse "This is not a pull request. Give the base input."
[ -n "${INPUT_AGENTS//[[:space:]]/}" ] || refuse "No agent is named. Give the agents input."
[ "$(git rev-parse --is-shallow-repository)" = false ] || refuse "The history is missing. Check out with fetch-depth: 0."

results=$(mktemp -d "$RUNNER_TEMP/rebut.XXXXXX")
flags=(--committed "--base=$INPUT_BASE" "--sarif=$results/findings.sarif")
for_each_line() {
    while IFS= read -r line; do
        [ -z "${line//[[:space:]]/}" ] || flags+=("$1=$line")
    done <<<"$2"
}
for_each_line --agent "$INPUT_AGENTS"
for_each_line --guard "$INPUT_GUARDS"
for_each_line --max-cost "$INPUT_MAX_COST"

# What agents and tests print must not be taken for commands to the runner.
token=$(od -An -N16 -tx8 /dev/urandom | tr -d ' ')
echo "::stop-commands::$token"
status=0
"$rebut" verify "${flags[@]}" -- "$INPUT_QUESTION" 2>&1 >"$results/report" | tee "$results/progress" || status=$?
cat "$results/report"
echo "::$token::"

verdict=$(sed -n 's/^VERDICT: //p' "$results/report")
summary() {
    [ -n "$verdict" ] || tail -n 20 "$results/progress"
    # The live page ends with the job.
    sed '/^Page: /d' "$results/report" | sed '/./,$!d'
}
{
    printf '## rebut: %s\n\n' "${verdict:-did not finish}"
    # Indented, so that nothing in it is read as Markdown. A summary may hold 1 MiB.
    summary | tail -c 800000 | sed 's/^/    /'
} >>"$GITHUB_STEP_SUMMARY"
if [ -n "$verdict" ]; then
    printf 'verdict=%s\nsarif=%s\n' "$verdict" "$results/findings.sarif" >>"$GITHUB_OUTPUT"
fi
exit "$status"
