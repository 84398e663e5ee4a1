#!/usr/bin/env bash
# Posts the Action's review with REBUT, where the token may. The verdict alone decides whether the job passes.
set -uo pipefail
rebut=$1

status=0
said=$("$rebut" post "$DEBATE" "--pr=$PULL_URL" ${LABEL:+"--label=$LABEL"} 2>&1) || status=$?
# On one line, so that nothing in it is taken for a command to the runner.
said=${said//[$'\r\n']/ }
if [ "$status" = 0 ]; then
    echo "::notice::${said//%/%25}"
else
    echo "::warning::The review is in the job's summary, but not on the pull request. ${said//%/%25}"
fi
