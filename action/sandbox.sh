#!/usr/bin/env bash
# Makes bubblewrap work on one of GitHub's Ubuntu runners. Without it rebut falls back to Landlock, under which
# tests have no loopback.
set -uo pipefail

works() { bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true 2>/dev/null; }
install() { sudo DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null; }

# A team's workers run the tests.
[ -z "${REBUT_SERVER:-}" ] || exit 0
works && exit
sudo apt-get update -qq && install bubblewrap
works && exit
# Ubuntu 24.04 lets a program make user namespaces only under an AppArmor profile. Failing that, the
# restriction is lifted, on a machine that ends with the job.
install apparmor-profiles && sudo apparmor_parser -r /usr/share/apparmor/extra-profiles/bwrap-userns-restrict
works || sudo sysctl -qw kernel.apparmor_restrict_unprivileged_userns=0
works || echo "::warning::bubblewrap does not work on this runner, so tests that need loopback cannot run."
