"""What `[run]` does around a command: `build`, `start`, `env`, and what the result reports."""

import asyncio
import os

import pytest
from support.checkouts import commit, contents, write

from rebut.core.steps import Access
from rebut.git.frozen import Trees
from rebut.sandbox import Program

BUILD = "mkdir -p out; grep VALUE a.py > out/built && echo $RANDOM$RANDOM >> out/builds"


async def test_a_tree_is_built_once_and_no_run_changes_what_the_next_one_finds(view_with, root):
    view, before = await view_with(build=BUILD), contents(root)
    damage = "cat out/*; echo bad > out/built; rm out/builds; chmod 0 lib; mv a.py out; ln -s /etc a.py"
    runs = await asyncio.gather(*(view.run(damage) for _ in range(3)))
    assert len({run.output for run in runs}) == 1
    assert runs[0].output.count("\n") == 2
    assert (await view.run("cat a.py lib/b.py out/built")).output == "VALUE = 1\ntwo\nVALUE = 1\n"
    assert contents(root) == before


async def test_replacing_a_source_builds_again_for_that_run_and_adding_a_file_does_not(view_with):
    view, script = await view_with(build=BUILD), "cat out/built; grep -c . out/builds"
    assert (await view.run(script, files={"a.py": "VALUE = 2\n"})).output == "VALUE = 2\n2\n"
    assert (await view.run(script, files={"new.py": ""})).output == "VALUE = 1\n1\n"
    blanked = await view.run(script, files={"a.py": ""})
    assert (blanked.failed_step, blanked.status) == ("build", 1)


async def test_after_a_failed_rebuild_no_old_output_stands_for_the_source(view_with):
    view = await view_with(build="grep -q VALUE a.py && mkdir -p out && cp a.py out && cp a.py lib/built")
    done = await view.run("ls . lib", files={"a.py": ""}, despite_setup=True)
    assert done.output.split("]\n")[1].split() == [".:", "a.py", "draft.py", "lib", "lib:", "b.py"]


async def test_a_failed_build_stops_a_run_but_not_a_seats_shell_or_a_fix(view_with):
    view = await view_with(build="echo compiling; grep -q fixed a.py")
    failed = await view.run("echo ran")
    assert (failed.failed_step, failed.status) == ("build", 1)
    assert failed.output == "`build` in [run] of rebut.toml failed:\ncompiling\n"
    shell = await view.run("echo ran", despite_setup=True)
    assert (shell.failed_step, shell.status) == (None, 0)
    assert shell.output == "[`build` in [run] of rebut.toml failed:\ncompiling]\nran\n"
    assert (await view.run("echo ran", files={"a.py": "fixed"})).output == "ran\n"


async def test_an_agent_finds_the_build_but_not_the_projects_variables(view_with):
    view = await view_with(build=BUILD, env={"API_URL": "elsewhere"})
    assert (
        await view.launch(Program(["sh", "-c", "cat out/built; echo $API_URL"]))
    ).stdout == "VALUE = 1\n\n"


async def test_services_last_as_long_as_the_run_and_their_start_is_not_timed(view_with):
    view = await view_with(start="sleep 1.2; echo noise; sleep 600 & echo $! > $TMPDIR/pid")
    done = await view.run("kill -0 $(cat $TMPDIR/pid) && echo alive", timeout=1)
    assert (done.output, done.status) == ("alive\n", 0)


async def test_a_failed_start_is_not_taken_for_the_command(view_with):
    done = await (await view_with(start="echo no database; exit 3")).run("echo ran")
    assert (done.failed_step, done.status) == ("start", 3)
    assert done.output.endswith("failed:\nno database\n")


async def test_the_configured_timeout_is_the_default(view_with):
    assert (await (await view_with(timeout=0.2)).run("sleep 600")).timed_out


async def test_variables_pass_only_when_the_user_names_them(view_with, monkeypatch):
    for name in ("SHOP_URL", "KEY"):
        monkeypatch.setenv(name, name.lower())
    env = {"URL": "$SHOP_URL/${KEY}db", "LITERAL": "$$HOME $(date) `date` \"'"}
    view = await view_with(pass_env=("SHOP_*",), env=env)
    done = await view.run('echo "$URL $LITERAL $MORE"', env={"MORE": "$URL!"})
    assert done.output == "shop_url/db $HOME $(date) `date` \"' shop_url/db!\n"
    assert done.limits.dropped_variables & {"SHOP_URL", "KEY", "PATH"} == {"KEY"}


async def test_a_projects_variables_do_not_reach_the_program_that_makes_the_sandbox(view_with, tmp_path):
    view = await view_with(env={"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "trace")})
    await view.run("true")
    assert not list(tmp_path.glob("trace*"))


async def test_reports_that_a_command_wrote_are_read_back(view_with, root, home):
    write(root, {"reports/committed.xml": "old"})
    script = f"""sleep 0.02; echo a > $REBUT_OUTPUT/junit.xml; mkdir lib/reports; echo b > lib/reports/b.xml
        echo c > lib/reports/c.txt; ln -s {home}/.ssh/id_ed25519 $REBUT_OUTPUT/key; exit 5"""
    done = await (await view_with()).run(script, collect=["**/reports/*.xml"])
    assert (done.status, done.files) == (5, {"$REBUT_OUTPUT/junit.xml": "a\n", "lib/reports/b.xml": "b\n"})


async def test_a_run_has_a_loopback_or_says_what_to_do(view):
    script = "from socket import *; s = create_server(('127.0.0.1', 0)); create_connection(s.getsockname())"
    done = await view.run(f'python -c "{script}"')
    assert (done.status == 0) == done.limits.loopback == ("--allow" not in done.limits.loopback_advice)
    assert not done.limits.network


async def test_allowing_the_network_still_protects_files(view_with, root, home):
    view = await view_with(allowed=frozenset({"network"}))
    script = (
        f"python -c \"import socket; socket.create_server(('127.0.0.1', 0))\" && echo port; cat {home}/.ssh/*"
    )
    done = await view.run(f"{script}; echo x > '{root}/a.py'")
    assert (done.limits.network, done.limits.loopback) == (True, True)
    assert done.output.startswith("port\n")
    assert "hunter2" not in done.output
    assert (root / "a.py").read_text() == "VALUE = 1\n"


@pytest.mark.parametrize("access", [Access.RUN, Access.WRITE])
async def test_a_seat_finds_the_base_built_beside_the_change(sandbox_for, root, access):
    commit(root, {})
    write(
        root, {"a.py": "VALUE = 2\n", "node_modules/dep/index.js": "dep\n", "node_modules/.npmrc": "hunter2"}
    )
    trees, sandbox = Trees(root), await sandbox_for(root, build=BUILD)
    seat = sandbox.workspace(access, trees.freeze(), trees.head())
    script = """cat a.py; cd "$REBUT_BASE"; cat out/built node_modules/dep/index.js node_modules/.npmrc 2>&-
        git log -1 --format=%s; echo damage > out/x"""
    expected = "VALUE = 2\nVALUE = 1\ndep\nA change\n"
    assert (await seat.run(script)).output == expected
    assert (await seat.launch(Program(["sh", "-c", script]))).stdout == expected
    check = sandbox.workspace(Access.RUN, trees.head())
    assert (await check.run("echo $REBUT_BASE; ls out")).output == "\nbuilds\nbuilt\n"


async def test_a_program_can_be_talked_to_and_ends_with_the_block(view):
    script = 'echo starting >&2; while read -r line; do cat "$line"; done; sleep 600'
    async with view.connect(Program(["sh", "-c", script])) as link:
        for path, text in (("a.py", b"VALUE = 1\n"), ("lib/b.py", b"two\n")):
            link.stdin.write(os.fsencode(f"{link.cwd / path}\n"))
            assert await link.stdout.readline() == text
        assert await link.stderr() == "starting\n"
    assert await link.stdout.read() == b""
