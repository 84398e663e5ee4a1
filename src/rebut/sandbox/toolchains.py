"""What Go, Cargo, Maven and Gradle need in order to start warm, offline, with a read-only home folder.

The user's own caches are only ever read. A tree gets a cache folder that only its build writes for good.
"""

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from rebut.git.credentials import home

MAX_LINKED_GO_ENTRIES = 20_000


class Toolchain:
    program: str
    markers: tuple[str, ...]
    """The names of the files that mark a project."""
    warm_up: str
    """Compiles the code and its tests, and runs none."""

    def seed(self, caches: Path, downloads: Path | None) -> None:
        """Fill a tree's cache folder from the user's."""

    def variables(self, caches: Path, downloads: Path | None) -> dict[str, str]:
        """`downloads` is the folder that `install` filled, if it ran."""
        return {}


class Go(Toolchain):
    program = "go"
    markers = ("go.mod", "go.work")
    warm_up = "go test -exec=true ./..."

    def seed(self, caches: Path, downloads: Path | None) -> None:
        # Go never changes an entry, so links to read-only ones will do. It dates those that it uses.
        own = Path(os.environ.get("GOCACHE") or user_cache_path("go-build")).resolve()
        dated = sorted(_dated(own.glob("??/*-[ad]")), reverse=True)
        for _, entry in dated[:MAX_LINKED_GO_ENTRIES]:
            _link(caches / "go-build" / entry.relative_to(own), entry)

    def variables(self, caches: Path, downloads: Path | None) -> dict[str, str]:
        modules = {"GOMODCACHE": str(folder)} if (folder := _filled(downloads, "go")) else {}
        return {"GOCACHE": str(caches / "go-build"), **modules}


class Cargo(Toolchain):
    program = "cargo"
    markers = ("Cargo.toml",)
    warm_up = "cargo test --no-run"

    def variables(self, caches: Path, downloads: Path | None) -> dict[str, str]:
        registry = {"CARGO_HOME": str(folder)} if (folder := _filled(downloads, "cargo")) else {}
        # A wrapper such as sccache needs its server and a cache that it can write.
        return {"RUSTC_WRAPPER": "", **registry}


class Maven(Toolchain):
    program = "mvn"
    markers = ("pom.xml",)
    warm_up = "mvn --offline --quiet test-compile"

    def variables(self, caches: Path, downloads: Path | None) -> dict[str, str]:
        repository = _filled(downloads, "maven") or home() / ".m2" / "repository"
        # settings.xml is hidden, and Maven refuses an artifact that came from a mirror it does not know.
        any_origin = "-Daether.enhancedLocalRepository.trackingFilename=_untracked"
        return {"MAVEN_OPTS": f"-Dmaven.repo.local={repository} {any_origin}", "MAVEN_ARGS": "--offline"}


class Gradle(Toolchain):
    program = "java"
    markers = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
    warm_up = "$([ -x gradlew ] && echo ./gradlew || echo gradle) --quiet testClasses"

    def seed(self, caches: Path, downloads: Path | None) -> None:
        own, folder = self._home(downloads), caches / "gradle"
        # The wrapper must be able to write a lock file beside each distribution.
        for entry in own.glob("wrapper/dists/*/*/*"):
            if entry.suffix != ".lck":
                _link(folder / entry.relative_to(own), entry)
        (folder / "init.d").mkdir(parents=True, exist_ok=True)
        (folder / "init.d" / "offline.gradle").write_text("startParameter.offline = true\n")
        (folder / "gradle.properties").write_text("org.gradle.daemon=false\norg.gradle.welcome=never\n")

    def variables(self, caches: Path, downloads: Path | None) -> dict[str, str]:
        shared = self._home(downloads) / "caches"
        read_only = {"GRADLE_RO_DEP_CACHE": str(shared)} if (shared / "modules-2").is_dir() else {}
        return {"GRADLE_USER_HOME": str(caches / "gradle"), **read_only}

    def _home(self, downloads: Path | None) -> Path:
        return _filled(downloads, "gradle") or Path(os.environ.get("GRADLE_USER_HOME") or home() / ".gradle")


_TOOLCHAINS = (Go(), Cargo(), Maven(), Gradle())


def used_by(paths: Iterable[str]) -> dict[Toolchain, list[str]]:
    """The installed toolchains that a tree uses, and where: in its root, or else one level down."""
    shallow = [path.rpartition("/") for path in paths if path.count("/") < 2]
    used: dict[Toolchain, list[str]] = {}
    for toolchain in _TOOLCHAINS:
        folders = sorted({folder or "." for folder, _, name in shallow if name in toolchain.markers})
        if folders and shutil.which(toolchain.program):
            used[toolchain] = ["."] if "." in folders else folders
    return used


def warm_up(used: dict[Toolchain, list[str]]) -> str:
    return "\n".join(
        f"(cd ./{shlex.quote(folder)} && {toolchain.warm_up})"
        for toolchain, folders in used.items()
        for folder in folders
    )


def download_variables(downloads: Path) -> dict[str, str]:
    """Sends what `install` fetches to a folder of its own."""
    places = {"GOMODCACHE": "go", "CARGO_HOME": "cargo", "GRADLE_USER_HOME": "gradle"}
    maven = {"MAVEN_OPTS": f"-Dmaven.repo.local={downloads / 'maven'}"}
    return {name: str(downloads / folder) for name, folder in places.items()} | maven


def _filled(downloads: Path | None, name: str) -> Path | None:
    return downloads / name if downloads and (downloads / name).is_dir() else None


def _dated(entries: Iterable[Path]) -> Iterator[tuple[float, Path]]:
    for entry in entries:
        with suppress(OSError):  # Go may be trimming its cache.
            yield entry.stat().st_mtime, entry


def _link(place: Path, target: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    place.symlink_to(target)
