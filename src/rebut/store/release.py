"""This release of rebut. A constant, since reading the package's metadata would slow every command."""

RELEASE = "0.2.0"


def is_newer(release: str) -> bool:
    """Whether `release` came after this one."""
    return _numbers(release) > _numbers(RELEASE)


def _numbers(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split(".")))
