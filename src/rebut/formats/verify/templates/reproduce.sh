#!/usr/bin/env bash
# Reproduces {{ case.id }}: it fails for as long as the fault is there.
# A model wrote the command and the files, and this script runs them outside the sandbox: read them first.
# To keep it as a test, copy what is in files/ into the project.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
{% if up %}
cd "$here{{ up }}"
{% endif %}
export PATH="$PWD/.venv/bin:$PWD/node_modules/.bin:$PATH" PYTHONDONTWRITEBYTECODE=1
command -v python >/dev/null || { python() { python3 "$@"; }; export -f python; }

added=()
trap 'rm -f -- ${added[@]+"${added[@]}"}' EXIT
for file in{% for path in files %} {{ quoted("./" ~ path) }}{% endfor %}; do
    [ -e "$file" ] && continue
    mkdir -p "$(dirname "$file")"
    cp "$here/files/$file" "$file"
    added+=("$file")
done
bash -c {{ quoted(run.command) }}
