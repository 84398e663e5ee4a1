"""`supervisor.py PARENT_PID RULES PROGRAM...` runs a program, and ends every process that it leaves.

It does so when the program exits, on SIGTERM, and when the parent is gone. On Linux orphans are handed
to the supervisor, so none escapes. Elsewhere it finds those in its process group, or with a living parent.
RULES is a file for `restrict`, or empty. Only the standard library is in reach, and each import
delays every command.
"""

import os
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36
POLL_SECONDS = 0.1


def main(parent: int, rules: str, argv: list[str]) -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: finish(128 + signal.SIGTERM))
    signal.signal(signal.SIGALRM, lambda *_: None if os.getppid() == parent else finish(1))
    signal.setitimer(signal.ITIMER_REAL, POLL_SECONDS, POLL_SECONDS)
    child = os.fork()
    if not child:
        start(argv, rules)
    while (ended := os.wait())[0] != child:
        pass
    status = os.waitstatus_to_exitcode(ended[1])
    finish(status if status >= 0 else 128 - status)


def start(argv: list[str], rules: str) -> None:
    for number in (signal.SIGTERM, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # Only the child is restricted, so that it cannot signal its supervisor.
    if rules:
        from restrict import restrict  # type: ignore[import-not-found]

        restrict(rules)
    os.execv(argv[0], argv)


def finish(status: int) -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)
    if sys.platform == "linux":
        # A killed child's own children become ours. Only children are signalled: their ids cannot be reused.
        while has_children():
            for pid in kill(children()):
                os.waitpid(pid, 0)
    else:
        kill(relatives())
    os._exit(status)


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def relatives() -> list[int]:
    import subprocess

    listing = ["/bin/ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "pgid="]
    with subprocess.Popen(listing, stdout=subprocess.PIPE) as ps:
        rows = [[int(number) for number in line.split()] for line in ps.communicate()[0].splitlines()]
    found = {os.getpid()}
    while more := {pid for pid, parent, group in rows if parent in found or group in found} - found:
        found |= more
    return list(found - {os.getpid(), ps.pid})


def kill(pids: list[int]) -> list[int]:
    killed = []
    for pid in pids:
        try:
            os.kill(pid, signal.SIGKILL)
        except OSError:
            continue
        killed.append(pid)
    return killed


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], sys.argv[3:])
