# The first process of a command, inside the sandbox. Each NUL tells rebut that a stage is over:
# the sandbox is up, the build has run, the services have started.
# shellcheck shell=sh
logs=$1 exports=$2 build=$3 start=$4 despite_setup=$5 command=$6
shift 6 # What remains is a `find` expression for the files to collect.

# The log of a step remains only if the step did not succeed.
step() {
    if [ -n "$2" ]; then
        if bash -c "$2" >"$logs/$1" 2>&1; then
            rm "$logs/$1"
        else
            status=$?
            [ -n "$despite_setup" ] || exit "$status"
        fi
    fi
    printf '\0'
}

printf '\0'
eval "$exports"
step build "$build"
# What an earlier build made would stand for sources that are no longer these.
[ ! -e "$logs/build" ] || xargs -0 rm -rf -- <"$logs/built"
step start "$start"
[ $# -gt 0 ] || exec bash -c "$command"

bash -c "$command"
status=$?
# shellcheck disable=SC2016
copy='for file; do mkdir -p "$0/${file%/*}" && cp "$file" "$0/$file"; done'
find . \( -name node_modules -o -name .venv -o -name .git \) -prune -o \
    -type f -newer "$logs/began" \( "$@" \) -exec sh -c "$copy" "$logs/collected" {} + 2>/dev/null
exit "$status"
