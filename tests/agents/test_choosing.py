"""Which agents fill the seats: flags, `rebut.toml`, or what the machine has."""

import os

import pytest
from support.agents import program, reciting
from support.checkouts import repository, write
from support.duels import script

import rebut
from rebut import config
from rebut.agents import choosing
from rebut.git.frozen import Trees


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts programs on the PATH that are never run."""

    def install(*names):
        for name in names:
            (write(tmp_path / "bin", {name: "#!/bin/sh\nexit 1\n"}) / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")

    return install


@pytest.fixture
def own(home):
    """Writes the user's config."""
    return lambda text, **files: write(config.user_file().parent, {"rebut.toml": text, **files})


def chosen(project):
    values, _ = choosing.choose(config.load(Trees(project)))
    return [value.partition(":")[0] for value in values]


def refusal(plan, *agents):
    before = set(plan.parent.rglob("*"))
    with pytest.raises(rebut.InputError) as caught:
        rebut.duel(plan, agents=agents)
    assert set(plan.parent.rglob("*")) == before
    return str(caught.value)


@pytest.mark.parametrize(
    ("programs", "variables", "expected"),
    [
        ("", "", "local"),
        ("codex", "", "codex"),
        ("opencode codex claude", "", "claude codex opencode"),
        ("claude", "ANTHROPIC_API_KEY OPENAI_API_KEY", "claude openai"),
        ("", "GOOGLE_API_KEY", "google"),
        ("claude codex", "CODEX_THREAD_ID", "codex"),
        ("codex", "CLAUDECODE", "codex"),
    ],
)
def test_with_no_flags_the_host_comes_first_then_one_of_each_family_and_local_last(
    project, install, monkeypatch, programs, variables, expected
):
    install(*programs.split())
    for name in variables.split():
        monkeypatch.setenv(name, "dummy")
    assert chosen(project) == expected.split()


def test_the_projects_config_comes_before_the_users_and_both_before_the_host(
    project, install, own, monkeypatch
):
    install("claude")
    monkeypatch.setenv("CLAUDECODE", "1")
    own('agents = "gemini"')
    assert chosen(project) == ["gemini"]
    write(project, {"rebut.toml": 'agents = ["codex", "local"]'})
    assert chosen(project) == ["codex", "local"]


def test_a_checkout_picks_the_users_slot_and_the_choice_is_announced(plan, own, tmp_path):
    own(f'slots.mine = """{reciting(tmp_path, script())}"""')
    write(plan.parent, {"rebut.toml": 'agents = ["mine"]\nslots.mine = "claude"'})
    watcher, notes = rebut.Watcher(), []
    watcher.note = notes.append
    result = rebut.duel(plan, watcher=watcher)
    assert (result.outcome, [seat["agent"] for seat in result.seats]) == ("MAX_TURNS", ["mine", "mine"])
    assert "Agents: mine (from rebut.toml)" in notes[0]


def test_a_slots_instructions_reach_its_own_seat_only(plan, own, tmp_path):
    turns = script()
    source = (
        "assert ('Mind the locks.' in brief['prompt']) == (brief['seat'] == 'critic')\n"
        f"answer({turns!r}['%(seat)s %(round)s' % brief])"
    )
    own(f'slots.plain = """{program(tmp_path, source)}"""')
    slot = '[slots.security]\nagent = "plain"\ninstructions = ".claude/agents/security.md"'
    write(plan.parent, {"rebut.toml": slot, ".claude/agents/security.md": "Mind the locks."})
    assert rebut.duel(plan, agents=["security", "plain"]).outcome == "MAX_TURNS"


@pytest.mark.parametrize(
    "text",
    [
        'agents = "cmd:true"',
        'agents = [" CMD :true"]',
        'slots.a = "cmd:true"',
        'agents = "local:someone/model"',
        'slots.a = {agent = "openai:m", base_url = "http://127.0.0.1:9"}',
        'slots.a = {agent = "openai:m", api_key_env = "OTHER_KEY"}',
    ],
)
def test_a_checkout_cannot_name_a_program_an_address_or_a_key(plan, text):
    write(plan.parent, {"rebut.toml": text})
    assert "a file in a checkout may not" in refusal(plan, "open")


@pytest.mark.parametrize("path", ["../private.md", "{outside}", "link.md", ".env", "missing.md", "a\\u0000"])
def test_a_checkout_takes_instructions_from_its_own_open_files_only(plan, tmp_path, path):
    outside = write(tmp_path, {"private.md": "Private."}) / "private.md"
    slot = f'slots.a = {{agent = "open", instructions = "{path.format(outside=outside)}"}}'
    write(plan.parent, {"rebut.toml": slot, ".env": "KEY=1"})
    (plan.parent / "link.md").symlink_to(outside)
    assert "cannot be read" in refusal(plan, "a")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("agents = [claude]", "not valid TOML.*line 1"),
        ('agent = "claude"', "Did you mean agents"),
        ('slots.a = {agent = "open", instruction = "x"}', "Did you mean instructions"),
        ("turn_timeout = -1", "turn_timeout: .*greater than 0"),
        ("turn_timeout = true", "turn_timeout: .*number"),
        ("agents = 3", "agents: .*list"),
        ("slots.a = 3", "slots.a: .*table"),
        ('agents = "a"\nslots = {a = "b", b = "a"}', "leads back to itself"),
        ('slots.claude = "codex"', "another name"),
        ('agents = "a"\nslots.a = {agent = "claude", base_url = "http://127.0.0.1:9"}', "would ignore"),
        ('agents = "securty"\nslots.security = "open"', "Did you mean security.*claude, codex"),
        ('agents = "antropic:m"', "Did you mean anthropic"),
        ("\0" * 40, "binary"),
    ],
)
def test_a_bad_config_says_what_to_mend(plan, own, text, advice):
    own(text)
    with pytest.raises(rebut.InputError, match=advice):
        rebut.duel(plan)
    assert list(plan.parent.iterdir()) == [plan]


def test_a_change_cannot_choose_its_own_judges(project):
    repository(project, {"rebut.toml": 'agents = "of-the-base"'})
    write(project, {"rebut.toml": 'agents = "of-the-change"'})
    with pytest.raises(rebut.InputError, match="no agent 'of-the-base'"):
        rebut.verify(base="HEAD")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_reads_like_a_clean_one(project, encoding):
    write(project, {"rebut.toml": '# Our agents\r\nagents = ["sécurité"]\r\n'.encode(encoding)})
    assert chosen(project) == ["sécurité"]


@pytest.mark.parametrize("agent", ["claude", "ollama:m"])
def test_inside_codexs_sandbox_the_missing_network_is_named(plan, install, monkeypatch, agent):
    install("claude")
    monkeypatch.setenv("CODEX_SANDBOX_NETWORK_DISABLED", "1")
    assert "outside its sandbox" in refusal(plan, agent)


def test_a_cli_that_is_missing_says_how_to_install_it(plan):
    assert "npm install -g @anthropic-ai/claude-code" in refusal(plan, "claude")


@pytest.mark.parametrize(
    ("agent", "effort", "advice"),
    [
        ("cmd:true", "low", "has no such setting"),
        ("local", "low", "has no such setting"),
        ("open", "low", "has no such setting"),
        ("claude", "minimal", "takes only low, medium"),
        ("claude", "extreme", "reasoning_effort.*'minimal', 'low'"),
    ],
)
def test_an_effort_that_would_be_ignored_is_refused(plan, own, agent, effort, advice):
    own(f'slots.a = {{agent = "{agent}", reasoning_effort = "{effort}"}}')
    with pytest.raises(rebut.InputError, match=advice):
        rebut.duel(plan, agents=["a"])
