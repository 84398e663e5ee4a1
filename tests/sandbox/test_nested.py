"""rebut inside another program's sandbox."""

import platform
import subprocess
import sys

import pytest

# As Codex does when it turns the network off.
DENY_SEND = """
import ctypes, struct, sys
from rebut import __path__
sys.path.append(__path__[0] + "/sandbox")
from supervisor import PR_SET_NO_NEW_PRIVS, PR_SET_SECCOMP, call
rows = [(0x20, 0, 0, 0), (0x15, 0, 1, {sendto}), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in rows))
call("prctl", PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
call("prctl", PR_SET_SECCOMP, 2, struct.pack("HP", len(rows), ctypes.addressof(code)), 0, 0)
from rebut.ui.cli import main
main()
"""
SENDTO = {"x86_64": 44, "aarch64": 206}.get(platform.machine())


@pytest.mark.skipif(sys.platform != "linux" or not SENDTO, reason="seccomp is for Linux")
def test_rebut_does_not_hang_where_it_may_send_on_no_socket(project):
    argv = [sys.executable, "-c", DENY_SEND.format(sendto=SENDTO), "doctor", "--agent", "open"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=60)
    assert "shell: works" in done.stdout
