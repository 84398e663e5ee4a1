#!/usr/bin/env bash
# Reproduces {{ case.id }}: it fails for as long as the fault is there.
# A model wrote the command and the files, so rebut runs them in its sandbox, on your working copy.
# To keep it as a test, copy what is in files/ into the project.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
{% if up %}
cd "$here{{ up }}"
{% endif %}
exec rebut reproduce -C . "$@" -- "$here/files" {{ quoted(run.command) }}{% for path in files %} {{ quoted(path) }}{% endfor %}

