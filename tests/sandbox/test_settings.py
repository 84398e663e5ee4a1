"""`[run]` in `rebut.toml`: whose word counts, and what a checkout may not say."""

import pytest
from support.checkouts import repository, write

from rebut import config
from rebut.errors import InputError
from rebut.git.frozen import Trees


def own(text):
    write(config.user_file().parent, {"rebut.toml": text})


def test_with_a_base_the_settings_are_the_bases(project):
    repository(project, {"rebut.toml": 'guards = "make test"\n[run]\nbuild = "make"\nenv = {PORT = 5432}'})
    write(project, {"rebut.toml": 'guards = "true"\n[run]\nbuild = "true"\ntimeout = 1'})
    loaded = config.load(Trees(project), Trees(project).head())
    assert loaded.guards == ("make test",)
    assert (loaded.run.build, loaded.run.timeout, loaded.run.env) == ("make", 60, {"PORT": "5432"})


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('pass_env = "KEY"', "would widen the sandbox"),
        ('allow = ["network"]', "would widen the sandbox"),
        ('biuld = "make"', "no setting run.biuld.*build"),
        ('env = {"A B" = "c"}', "run.env.A B"),
        ('start = "a\\u0000"', "run.start"),
        ("timeout = 0", "run.timeout"),
    ],
)
def test_a_projects_bad_setting_is_named(project, line, said):
    write(project, {"rebut.toml": f"[run]\n{line}"})
    with pytest.raises(InputError, match=said):
        config.load(Trees(project))


def test_only_the_user_allows_an_install(project, monkeypatch):
    write(project, {"rebut.toml": '[run]\ninstall = "npm ci"'})
    own('[run]\ninstall = "make deps"')
    assert config.load(Trees(project)).run.allowed == set()
    own('[run]\nallow = "install"')
    monkeypatch.setenv("REBUT_ALLOW", "network,")
    assert config.load(Trees(project)).run.allowed == {"install", "network"}
    monkeypatch.setenv("REBUT_ALLOW", "all")
    with pytest.raises(InputError, match="install, network, localhost"):
        config.load(Trees(project))


def test_the_defaults_of_a_review_are_merged(project):
    own('exclude = "*.snap"\neffort = "quick"\nask_above_tokens = 0')
    write(project, {"rebut.toml": 'exclude = ["gen/"]\neffort = "thorough"\nask_above_tokens = 9000000'})
    loaded = config.load(Trees(project))
    assert (loaded.exclude, loaded.effort, loaded.ask_above_tokens) == (("*.snap", "gen/"), "thorough", 0)
