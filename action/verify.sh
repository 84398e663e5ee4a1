#!/usr/bin/env bash
# The GitHub Action's main step. It runs REBUT verify, and exits with that command's status.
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
[ -n "${INPUT_AGENTS//[[:space:]]/}${REBUT_SERVER:-}" ] || refuse "No agent is named. Give the agents input."
[ "$(git rev-parse --is-shallow-repository)" = false ] || refuse "The history is missing. Check out with fetch-depth: 0."

# The event's base can lag behind the merge that is checked out, and others' commits would count as the change.
base=$INPUT_BASE
if [ "$base" = "$PULL_BASE" ] && [ "$(git rev-parse --quiet --verify HEAD^2)" = "$PULL_HEAD" ]; then
    base=$(git rev-parse HEAD^1)
fi

results=$(mktemp -d "$RUNNER_TEMP/rebut.XXXXXX")
flags=(--json --committed "--base=$base" "--sarif=$results/findings.sarif")
for_each_line() {
    while IFS= read -r line; do
        [ -z "${line//[[:space:]]/}" ] || flags+=("$1=$line")
    done <<<"$2"
}
for_each_line --agent "$INPUT_AGENTS"
for_each_line --effort "$INPUT_EFFORT"
for_each_line --guard "$INPUT_GUARDS"
for_each_line --max-cost "$INPUT_MAX_COST"
[ -z "$INPUT_ALLOW" ] || export REBUT_ALLOW=$INPUT_ALLOW
if git merge-base --is-ancestor "$PULL_HEAD" HEAD 2>/dev/null; then
    flags+=("--pr=$PULL_URL")
fi

# The change's author can write to the cache. A file given to --follows adds findings, and clears no code.
# A team's server has its own memory.
memory=
if [ "$INPUT_REMEMBER" = true ] && [ -z "${REBUT_SERVER:-}" ]; then
    memory=$RUNNER_TEMP/rebut-memory/result.json
    [ ! -e "$memory" ] || flags+=("--follows=$memory")
fi

# What agents and tests print must not be taken for commands to the runner.
token=$(od -An -N16 -tx8 /dev/urandom | tr -d ' ')
echo "::stop-commands::$token"
trap 'echo "::$token::"' EXIT
status=0
"$rebut" verify "${flags[@]}" -- "$INPUT_QUESTION" 2>&1 >"$results/result.json" | tee "$results/progress" || status=$?
"${rebut%/*}/python" -I "${0%/*}/outputs.py" "$results" "$memory"
exit "$status"
