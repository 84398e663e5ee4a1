"""Text from a user or an agent stays text, in every field of every format."""

import pytest
from playwright.sync_api import expect
from support import checkouts, duels, pairs, reviews
from support.agents import Scripted
from support.pages import aside

import rebut

TAGS = "\"'></code></pre></template></title><img data-forged src=beacon><script>forged=1</script>"
HOSTILE = (
    f"{TAGS} ![x](beacon) ![x](http://127.0.0.1/beacon) [x](javascript:forged=1) [x](/beacon) "
    f"&#x202e;\u202e\x1b {'W' * 200}"
)
NAME = "<i data-forged>'\""
CODE = f"# {TAGS}\n{reviews.BUGGY}"
RUN = {"command": f"cat *.py # {TAGS}", "files": {f"{NAME}.py": TAGS}}
EVIDENCE = [{"url": f"javascript:{HOSTILE}"}, {"name": HOSTILE}]
FINDING = reviews.finding(RUN, *EVIDENCE, claim=HOSTILE, accused=reviews.quote(TAGS, 1))


def duel(project):
    (project / f"{NAME}.md").write_text(f"# A plan\n\n{TAGS}\n")
    evidence = [duels.quote(TAGS, 3, f"{NAME}.md"), *EVIDENCE]

    def turn(brief):
        return duels.turn(
            "DISSENTING",
            position=HOSTILE,
            counterpoints=[{"addresses": HOSTILE, "claim": HOSTILE, "evidence": evidence}],
            new_argument={"claim": f"{brief.seat} {brief.round} {HOSTILE}", "evidence": evidence},
            points=[duels.point(HOSTILE, evidence=evidence, edit=duels.edit(TAGS, HOSTILE, f"{NAME}.md"))]
            if brief.seat == "critic" and brief.round == 1
            else [],
            answers=[duels.answer("P1", "doubt", reason=HOSTILE)] if brief.seat == "defender" else [],
            agreements=[HOSTILE],
            unresolved=[{"item": HOSTILE, "blocking": True}],
        )

    agents = [Scripted({HOSTILE: 1}, turn, model=HOSTILE), Scripted(turn)]
    return rebut.duel(f"{NAME}.md", topic=TAGS, agents=agents)


def verify(project):
    (project / "shop.py").write_text(CODE)
    doubts = (reviews.NOTHING, reviews.responds("doubt", reason=HOSTILE))
    ruling = {
        "rulings": [{"finding": 1, "ruling": "undecided", "reason": HOSTILE}],
        "recommendation": HOSTILE,
    }
    agents = reviews.seats(
        (reviews.raises(FINDING), reviews.SIGN_OFF), doubts, doubts, [{"question": HOSTILE}], [ruling]
    )
    result = reviews.review(
        agents, question=HOSTILE, effort="thorough", guards=[RUN["command"]], no_sandbox=True
    )
    return rebut.verdict(result.id, "modify", reason=HOSTILE, require=[HOSTILE])


def change(project):
    checkouts.repository(project, {"shop.py": reviews.CORRECT})
    checkouts.write(project, {"shop.py": CODE, f"{NAME}.py": TAGS})
    run = reviews.run(f"print({TAGS!r})\n{reviews.REPRODUCTION['files']['try_it.py']}", "got -4")
    fix = [reviews.CLAMP[0] | {"new": f"{reviews.CLAMP[0]['new']}  # {TAGS}"}]
    found = reviews.raises(reviews.finding(run, claim=HOSTILE, fix=fix)) | {"remarks": [TAGS]}
    agents = [reviews.by_phase(found, reviews.to_all("agree", reason=HOSTILE, who=TAGS, bad_fix=TAGS))]
    result = rebut.verify(TAGS, base="HEAD", effort="quick", agents=agents, no_sandbox=True)
    return rebut.dispute(result.id, "F1", reason=HOSTILE, agents=agents, no_sandbox=True)


def pair(project):
    checkouts.repository(project, {"shop.py": pairs.BEFORE})
    return pairs.debate(
        [pairs.writes({"shop.py": CODE, f"{NAME}.py": TAGS}, HOSTILE)],
        [pairs.says("REJECT", FINDING, reasoning=HOSTILE, conditions=[HOSTILE])],
        [pairs.decides("modify", HOSTILE) | {"reasoning": HOSTILE}],
        task=HOSTILE,
        max_rounds=1,
        escalation="tiebreaker",
        no_sandbox=True,
    )


def folder(project):
    verdict = {"decision": TAGS, "decided_by": TAGS, "reasoning": HOSTILE}
    return rebut.show(pairs.foreign(project, NAME, [HOSTILE], task=HOSTILE, status=TAGS, verdict=verdict))


def roundtable(project):
    return rebut.roundtable({"topic": HOSTILE}, [NAME], agents=[Scripted({"content": HOSTILE})])


@pytest.mark.parametrize("debate", [duel, verify, change, pair, folder, roundtable])
def test_it_forges_no_element_loads_nothing_and_fits_a_phone(debate, page, project, browser):
    # The policy is set aside, since escaping must hold by itself.
    with browser.new_context(bypass_csp=True, viewport={"width": 360, "height": 700}) as context:
        context.route(lambda url: not url.startswith(page.url()), lambda route: route.abort())
        loaded, card, index = [], context.new_page(), context.new_page()
        context.on("request", lambda request: loaded.append(request.url))
        index.goto(page.url())

        result = aside(debate, project)
        card.goto(page.url(result.id))
        card.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")

        assert result.status == "complete"
        for tab in (card, index):
            expect(tab.locator("main")).to_contain_text("<script>forged=1</script>")
            expect(tab.locator("[data-forged], img, main script")).to_have_count(0)
            expect(tab.locator("main a:not([href^='/?'], [href^='/record?'], [href^='#'])")).to_have_count(0)
            assert not set("\u202e\x1b") & set(tab.locator("html").text_content())
            assert tab.evaluate("[window.forged, document.documentElement.scrollWidth]") == [None, 360]
        assert not [url for url in loaded if "beacon" in url]
