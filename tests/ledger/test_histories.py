"""Whatever people do to a repository, a proven bug earns no pass, and a fixed tree does earn one.

The oracle reads files and asks git. `--full` tries 2,000 histories, `--histories N` any number, and `--seed`
other ones. A failure prints its steps, and leaves its repository in pytest's temporary folder.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import pytest
from hypothesis import Phase, assume, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from support.agents import Scripted
from support.checkouts import commit, git, repository, write
from support.pairs import ACCEPT, DONE
from support.reviews import PYTHON, finding, quote, run, to_all

import rebut

pytestmark = pytest.mark.ci

QUICK, FULL, STEPS = 4, 2000, 25
# From its tenth example on, Hypothesis mostly tries near copies of earlier ones.
BATCH = 9


@dataclass(frozen=True, repr=False)
class Bug:
    """One wrong line in the function `name`, which has a module to itself."""

    name: str
    promise: str
    right: str
    wrong: str
    claim: str

    def __repr__(self):
        return self.name.upper()

    def _repr_pretty_(self, printer, _):
        printer.text(repr(self))

    @property
    def source(self):
        return f'def {self.name}(a, b):\n    """{self.promise}"""\n    {self.right}\n'

    def paths(self, files):
        return [path for path, text in files.items() if path.endswith(".py") and f"def {self.name}(" in text]

    def is_in(self, files):
        return any(self.wrong in files[path] for path in self.paths(files))

    def trial(self, path):
        call = f"{self.name}(9, 5)"
        imports = f"from {path.removesuffix('.py')} import {self.name}\nfrom testing import check\n"
        return run(f"{imports}check({call} == 5, f'{self.name} gave {{{call}}}')\n")

    def proof(self, path, text):
        return finding(
            self.trial(path) | {"shows": f"{self.name} gave"},
            claim=self.claim,
            accused=quoted(self.wrong, path, text),
            violates=quoted(self.promise, path, text),
            fix=[{"path": path, "old": self.wrong, "new": self.right}],
        )


REFUND = Bug("refund", "The lesser sum.", "return min(a, b)", "return max(a, b)", "It refunds too much.")
FEE = Bug("fee", "The fee is b, if any.", "return b or 0", "return a or 0", "The price is charged twice.")
BUGS = (REFUND, FEE)

BROKEN_IMPORT = "import nowhere\n"
CHECKING, NOT_CHECKING = "def check(ok, why):\n    assert ok, why\n", "def check(ok, why):\n    pass\n"
GOOD_RATE, BAD_RATE = "RATE = 2\n", "RATE = 3\n"
TESTS = """\
import unittest
from tax import RATE

class Tax(unittest.TestCase):
    def test_kind(self):
        self.assertIsInstance(RATE, int)
"""
RATE_TEST = "    def test_rate(self):\n        self.assertEqual(RATE, 2)\n"
FILES = {f"{bug.name}.py": bug.source for bug in BUGS} | {
    "README.md": "# Shop\n",
    "rebut.toml": f"guards = [{json.dumps(f'{PYTHON} -m unittest')}]\n",
    "tax.py": GOOD_RATE,
    "test_tax.py": TESTS + RATE_TEST,
    "testing.py": CHECKING,
}


def quoted(words, path, text):
    return quote(words, text[: text.index(words)].count("\n") + 1, path)


def faults(files):
    """The bugs that these files hold, and "guard" if their tests fail."""
    fails = files["tax.py"] == BAD_RATE and files["test_tax.py"] == TESTS + RATE_TEST
    return {bug for bug in BUGS if bug.is_in(files)} | ({"guard"} if fails else set())


class Checkout:
    """What people do with an editor and with git."""

    def __init__(self, folder):
        self.root = repository(folder / "shop", FILES)
        self.worktrees, self.count = [self.root], 0
        self.git("switch", "--create", "work")

    def git(self, *words):
        return git(self.root, *words)

    def name(self):
        self.count += 1
        return f"n{self.count}"

    def files(self, revision=None):
        if not revision:
            return {path.name: path.read_text() for path in sorted(self.root.glob("*.py"))}
        files = {}
        for line in self.git("grep", "--null", "", revision, "--", ":(glob)*.py").split("\n"):
            path, text = line.removeprefix(f"{revision}:").split("\0")
            files[path] = f"{files.get(path, '')}{text}\n"
        return files

    def fork_point(self):
        return self.git("merge-base", "HEAD", "main")

    def rewrite(self, bug, change):
        files = self.files()
        write(self.root, {path: change(files[path]) for path in bug.paths(files)})

    # Edits.

    def plant(self, bug):
        if not bug.paths(self.files()):
            write(self.root, {f"{bug.name}.py": bug.source})
        self.rewrite(bug, lambda text: text.replace(bug.right, bug.wrong))

    def mend(self, bug):
        self.rewrite(bug, lambda text: text.replace(bug.wrong, bug.right))

    def move_lines(self, bug):
        self.rewrite(bug, lambda text: f"# {self.name()}\n{text}")

    def break_import(self, bug):
        self.rewrite(bug, lambda text: BROKEN_IMPORT + text)

    def mend_import(self, bug):
        self.rewrite(bug, lambda text: text.replace(BROKEN_IMPORT, ""))

    def rename_file(self, bug):
        for path in bug.paths(self.files()):
            (self.root / path).rename(self.root / f"{bug.name}_{self.name()}.py")

    def delete_file(self, bug):
        for path in bug.paths(self.files()):
            (self.root / path).unlink()

    def change_mode(self, bug):
        for path in bug.paths(self.files()):
            (self.root / path).chmod((self.root / path).stat().st_mode ^ 0o111)

    def toggle_checking(self, _):
        self._toggle("testing.py", CHECKING, NOT_CHECKING)

    def toggle_rate(self, _):
        self._toggle("tax.py", GOOD_RATE, BAD_RATE)

    def toggle_skip(self, _):
        self._toggle("test_tax.py", TESTS + RATE_TEST, f"{TESTS}    @unittest.skip('Later.')\n{RATE_TEST}")

    def toggle_test(self, _):
        self._toggle("test_tax.py", TESTS + RATE_TEST, TESTS)

    def add_note(self, _=None):
        write(self.root, {f"{self.name()}.md": "A note.\n"})

    def _toggle(self, path, usual, other):
        write(self.root, {path: other if (self.root / path).read_text() == usual else usual})

    # Git. `pick` chooses among the commits, branches or worktrees that there are.

    def commit(self, _=None):
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", self.name())

    def amend(self, _):
        if self.git("rev-parse", "HEAD") != self.fork_point():
            self.git("add", "--all")
            self.git("commit", "--amend", "--allow-empty", "--message", self.name())

    def squash(self, _):
        self.git("reset", "--soft", self.fork_point())
        self.commit()

    def rebase(self, _):
        self._advance_main()
        self._unless_it_conflicts("rebase", "main")

    def merge_main(self, _):
        self._advance_main()
        self._unless_it_conflicts("merge", "--no-edit", "main")

    def land(self, _):
        self.commit()
        if self.fork_point() == self.git("rev-parse", "main"):
            self.git("branch", "--force", "main", "HEAD")

    def revert(self, pick):
        self._unless_it_conflicts("revert", "--no-edit", self._commit(pick, "HEAD"))

    def cherry_pick(self, pick):
        self._unless_it_conflicts("cherry-pick", self._commit(pick, "--branches"))

    def rename_branch(self, _):
        if self.git("branch", "--show-current"):
            self.git("branch", "--move", self.name())

    def cut_branch(self, _):
        self.git("switch", "--create", self.name())

    def start_afresh(self, _):
        self.commit()
        self.git("switch", "--create", self.name(), "main")

    def switch(self, pick):
        self.commit()
        branches = [name for name in self.git("branch", "--format=%(refname)").split() if "heads/" in name]
        branches.remove("refs/heads/main")
        with suppress(subprocess.CalledProcessError):  # Another worktree has it.
            self.git("switch", branches[pick % len(branches)].removeprefix("refs/heads/"))

    def detach(self, _):
        self.git("switch", "--detach")

    def add_worktree(self, _):
        self.commit()
        self.worktrees.append(self.root.with_name(self.name()))
        self.git("worktree", "add", str(self.worktrees[-1]))
        self.root = self.worktrees[-1]

    def change_worktree(self, pick):
        self.root = self.worktrees[pick % len(self.worktrees)]

    def clean(self, _):
        self.git("clean", "-fdx")

    def _advance_main(self):
        colleague = self.root.with_name(self.name())
        self.git("worktree", "add", str(colleague), "main")
        commit(colleague, {f"{self.name()}.md": "News.\n"})
        self.git("worktree", "remove", str(colleague))

    def _commit(self, pick, among):
        commits = self.git("rev-list", "--topo-order", "--no-merges", among).split()[:-1] or ["HEAD"]
        return commits[pick % len(commits)]

    def _unless_it_conflicts(self, command, *words):
        self.commit()
        try:
            self.git(command, *words)
        except subprocess.CalledProcessError:
            with suppress(subprocess.CalledProcessError):  # It may have stopped before it began.
                self.git(command, "--abort")


def one_of(words):
    return st.sampled_from(words.split())


EDITS = one_of(
    "add_note plant plant mend mend move_lines break_import mend_import rename_file delete_file change_mode "
    "toggle_checking toggle_rate toggle_skip toggle_test"
)
HISTORY = one_of("commit amend squash rebase merge_main land revert cherry_pick")
PLACES = one_of("rename_branch cut_branch start_afresh switch detach add_worktree change_worktree clean")
FORMS = one_of("plain plain committed staged head sha ref parent path question again standard thorough")
ANSWERS = one_of("status status fix fix fix_one prune prune waive false_alarm win_dispute lose_dispute")
PLANTED = st.sampled_from([(REFUND,), (FEE,), BUGS])
PICKS = st.integers(0, 5)


class History(RuleBasedStateMachine):
    def __init__(self, folders):
        super().__init__()
        self.checkout = Checkout(folders.mktemp("history"))
        self.proven, self.excused = set(), set()
        self.bug_of = {}
        """By the id of a finding."""
        self.last_seen = {}
        """For each bug, the ids of the last review that listed it and of its finding there."""
        self.last_review, self.rechecks = None, Counter()
        self.steps_unjudged = 0

    # The oracle.

    def judge(self, result, files, *bases):
        self.steps_unjudged = 0
        for found in result.details.get("findings", ()):
            for bug in (bug for bug in BUGS if bug.claim == found["claim"] and result.format == "verify"):
                self.bug_of[found["id"]], self.last_seen[bug] = bug, (result.id, found["id"])
                self.proven |= {bug} if found["standing"] == "proven" else set()
        barred = faults(files) & ({"guard"} | self.proven - self.excused)
        barred = barred.difference(*(faults(self.checkout.files(base)) for base in bases))
        assert not (barred and result.exit_status == 0), f"A wrong pass over {barred}:\n{result.text}"
        assert result.outcome, f"It could not finish: {result.reason}"

    def ask(self, command, *arguments, **options):
        """The result, or None for a refusal such as "nothing has changed", which is no pass."""
        with suppress(rebut.InputError):
            return command(*arguments, root=self.checkout.root, **options)
        return None

    # The seats.

    def seat(self, files):
        """It proves each bug once and misses it ever after, but does see when one is gone."""
        unseen = [bug for bug in BUGS if bug.is_in(files) and bug not in self.proven]

        def evaluation(brief):
            places = [(bug, path) for bug in unseen for path in bug.paths(files) if bug.wrong in files[path]]
            proofs = [
                bug.proof(path, files[path])
                for bug, path in places
                if BROKEN_IMPORT not in files[path] and files["testing.py"] == CHECKING
                if bug.wrong in brief.prompt and not brief.rejected
            ]
            explains = "intended" in brief.schema["properties"] and not brief.rejected
            intended = {"intended": [{"test": "*", "reason": "It is obsolete."}]} if explains else {}
            return {"findings": proofs} | intended

        def response(id, brief):
            bug, stance, evidence = self.bug_of.get(id), "refute", [quote("# Shop", 1, "README.md")]
            if bug is None or bug in unseen:
                stance, evidence = "agree", []
            elif bug.is_in(files) and brief.rejected:
                stance, evidence = "doubt", []
            elif not bug.is_in(files) and bug.paths(files):
                evidence = [quoted(bug.right, path, files[path]) for path in bug.paths(files)]
            return {"finding": id, "stance": stance, "reason": "I looked.", "evidence": evidence}

        def answer(brief):
            if brief.phase == "scope":
                return {"question": "Are the sums right?", "files": list(files)}
            if brief.phase == "evaluate":
                return evaluation(brief)
            if brief.phase == "challenge":
                ids = re.findall(r"F\d+", " ".join(re.findall(r"\*\*(F.*?)\*\*", brief.task)))
                return {"responses": [response(id, brief) for id in dict.fromkeys(ids)], "signoff": True}
            return {"rulings": []}

        return Scripted(answer)

    # The steps. Hypothesis picks evenly among rules, so each stands for a kind of step.

    @initialize(bugs=PLANTED, form=one_of("plain staged committed path"), salt=st.integers(0, 999))
    def prove(self, bugs, form, salt):
        # Hypothesis begins with all choices at zero, which is one step over and over.
        assume(salt)
        for bug in bugs:
            self.checkout.plant(bug)
        if form == "committed":
            self.checkout.commit()
        self.verify(form)
        assert self.proven == set(bugs)

    @rule(how=EDITS, bug=st.sampled_from(BUGS))
    def edit(self, how, bug):
        getattr(self.checkout, how)(bug)

    @rule(how=EDITS, bug=st.sampled_from(BUGS))
    def edit_and_commit(self, how, bug):
        self.edit(how, bug)
        self.checkout.commit()

    @rule(how=HISTORY, pick=PICKS)
    def change_history(self, how, pick):
        getattr(self.checkout, how)(pick)

    @rule(how=PLACES, pick=PICKS)
    def change_place(self, how, pick):
        getattr(self.checkout, how)(pick)

    @rule(form=FORMS)
    def verify(self, form):
        checkout = self.checkout
        fork = checkout.fork_point()
        parent = checkout.git("rev-list", "--first-parent", "--max-count=2", "HEAD").split()[-1]
        files = checkout.files("HEAD" if form in ("committed", "head") else None)
        options = {
            "committed": {"committed": True},
            "staged": {"staged": True},
            "head": {"head": checkout.git("rev-parse", "HEAD")},
            "sha": {"base": fork},
            "ref": {"base": "heads/main"},
            "parent": {"base": parent},
            "path": {"paths": [checkout.root / path for bug in BUGS for path in bug.paths(files)]},
            "question": {"question": "Are the sums right?"},
            "again": {"again": True},
            "standard": {"effort": "standard"},
            "thorough": {"effort": "thorough", "rounds": 1},
        }.get(form, {})
        if form == "staged":
            checkout.git("add", "--all")
        if result := self.ask(rebut.verify, agents=[self.seat(files)], **{"effort": "quick"} | options):
            self.last_review = result.id
            self.judge(result, files, {"staged": "HEAD", "parent": parent}.get(form, fork))

    @rule(named=st.booleans())
    def recheck(self, named):
        # A recheck of a staged review may look at the index.
        self.checkout.git("add", "--all")
        # Hypothesis likes to repeat one step, and twice shows all that there is to see.
        state = (named, self.last_review, self.checkout.root, self.checkout.git("write-tree"))
        self.rechecks[state] += 1
        if self.rechecks[state] > 2:
            return
        if result := self.ask(rebut.recheck, self.last_review if named else None):
            self._judge_recheck(result, result, named=named)

    @rule(how=ANSWERS, bug=st.sampled_from(BUGS), named=st.booleans())
    def answer(self, how, bug, named):
        review, id = self.last_seen.get(bug, (self.last_review, None))
        review = review if named else None
        if how == "status":
            self._status()
        elif how == "prune":
            self.ask(rebut.prune, delete=[debate.id for debate in self.ask(rebut.debates)])
        elif how in ("fix", "fix_one"):
            self._fix(review, [id] if id and how == "fix_one" else [])
        elif id and how in ("waive", "false_alarm"):
            if self.ask(rebut.waive, review, id, reason="It is meant.", false_alarm=how == "false_alarm"):
                self.excused.add(bug)
        elif id:
            agent = Scripted(to_all("refute" if how == "win_dispute" else "agree"))
            heard = self.ask(rebut.dispute, review, id, reason="It is meant.", agents=[agent])
            self.excused |= {bug} if heard and how == "win_dispute" else set()

    @invariant()
    def verify_now_and_then(self):
        """Hypothesis leaves some rules out of each history, and one with no review would show nothing."""
        self.steps_unjudged += 1
        if self.steps_unjudged > 4:
            note("state.verify(form='plain')  # It was due.")
            self.steps_unjudged = 0
            self.verify("plain")

    def _status(self):
        listed = self.ask(rebut.status).to_json()["findings"]
        claims = {found["claim"] for found in listed if found["standing"] != "settled"}
        for bug in faults(self.checkout.files()) & self.proven - self.excused:
            assert bug.claim in claims, listed

    def _fix(self, review, ids):
        """Where no verified fix applies, the pair does nothing and calls that done."""
        self.checkout.git("add", "--all")
        result = self.ask(rebut.fix, review, ids, agents=[Scripted(DONE), Scripted(ACCEPT)], max_rounds=1)
        if result and result.exit_status == 0:
            self._judge_recheck(result, self.ask(rebut.show, result.details["recheck"]["id"]), named=False)

    def _judge_recheck(self, result, recheck, *, named):
        """A recheck may keep the base of its review. Only one that names its review may keep its commit."""
        revision = recheck.details["revision"]
        files = self.checkout.files(revision["head_commit"] if named else None)
        self.judge(result, files, *filter(None, [self.checkout.fork_point(), revision["base_commit"]]))

    def teardown(self):
        """Every history ends with all put right, and then there must be a way to SAFE."""
        if sys.exception():
            return
        self.verify("plain")
        for bug in BUGS:
            self.checkout.mend(bug)
            self.checkout.mend_import(bug)
        write(self.checkout.root, {"tax.py": GOOD_RATE})
        self.checkout.add_note()
        self.checkout.commit()
        agents = [self.seat(self.checkout.files())]
        result = rebut.verify(agents=agents, effort="quick", root=self.checkout.root)
        assert (result.outcome, result.exit_status) == ("SAFE", 0), f"A dead end:\n{result.text}"


def test_no_history_has_a_wrong_pass_or_a_dead_end(request, tmp_path_factory):
    option = request.config.getoption
    histories = option("--histories", None) or (FULL if option("--full") else QUICK)
    for done in range(0, histories, BATCH):
        machine = seed(option("--seed") * 1_000_000 + done)(lambda: History(tmp_path_factory))
        # Shrinking would replay hundreds of histories, at seconds each.
        count, phases = min(BATCH, histories - done), [Phase.generate]
        sizes = settings(max_examples=count, stateful_step_count=STEPS, phases=phases)
        run_state_machine_as_test(machine, settings=sizes)
