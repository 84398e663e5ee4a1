"""Without `rebut[local]`, llama.cpp is installed on first use. The only index here is a folder."""

import sys
import zipfile
from importlib.metadata import version
from importlib.util import find_spec

import pytest
from support.agents import reciting
from support.duels import script

import rebut
from rebut.agents.local import llama
from rebut.agents.local.progress import Progress


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setattr(llama, "find_spec", lambda name: None if name == llama.PACKAGE else find_spec(name))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("REBUT_CACHE_DIR", str(tmp_path / "cache"))
    (index := tmp_path / "index").mkdir()
    (tmp_path / "uv.toml").write_text(f'no-index = true\nfind-links = ["{index}"]')
    settings = {"UV_CONFIG_FILE": tmp_path / "uv.toml", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": index}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    return index


def test_with_no_build_only_local_fails_and_no_model_is_downloaded(index, plan, tmp_path):
    with pytest.raises(rebut.RebutError, match=r"no build for this system.*another --agent"):
        rebut.duel(plan, agents=["local"])
    assert not (tmp_path / "cache/models").exists()
    assert rebut.duel(plan, agents=[reciting(tmp_path, script())]).outcome == "MAX_TURNS"


async def test_it_is_installed_once_in_rebuts_cache(index, tmp_path):
    name = f"{llama.PACKAGE}-{version(llama.PACKAGE)}"
    metadata = f"Metadata-Version: 2.1\nName: {llama.PACKAGE}\nVersion: {version(llama.PACKAGE)}\n"
    with zipfile.ZipFile(file := index / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("from_the_wheel.py", "")
        wheel.writestr(f"{name}.dist-info/METADATA", metadata)
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{name}.dist-info/RECORD", "")
    llama.obtain(Progress(lambda _: None))
    file.unlink()
    llama.obtain(Progress(lambda _: None))
    assert find_spec("from_the_wheel").origin.startswith(str(tmp_path / "cache"))
