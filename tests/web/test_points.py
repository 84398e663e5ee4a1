"""A duel's card: the document, with its points beside their lines."""

from playwright.sync_api import expect
from support import duels
from support.pages import aside

UNBACKED = duels.point("Nobody is paged.", "critical", evidence=[{"name": "Ownership"}], edit=None)


def test_every_point_is_listed_gravest_first_and_stands_beside_its_line(page, plan, tab):
    plan.write_text(duels.PLAN + "More.\n" * 40 + "The end.\n")
    answers = duels.says(duels.answer("P1"), duels.answer("P2", "doubt"))
    result = aside(duels.argued, plan, duels.says(duels.point(), UNBACKED), answers)

    tab.goto(page.url(result.id))

    expect(tab.locator(".claims .text")).to_have_text(["Nobody is paged.", "A day breaks the promise."])
    expect(tab.locator(".claims .tag")).to_have_text(["disputed", "agreed"])
    expect(tab.locator("#claim-P2")).to_contain_text("rests on nothing checked")
    expect(tab.locator("#P2")).to_contain_text("defender doubts it. The text says otherwise.")
    expect(tab.locator(".banner.warn")).to_contain_text(f"rebut revise {result.id}")
    expect(tab.locator("#P1 :is(.removed, .added)")).to_have_text(["one day", "one minute"])
    line = tab.locator("#document .marked")
    expect(line).to_have_text("4We will cache them for one day.")
    left, right = line.bounding_box(), tab.locator("#P1").bounding_box()
    assert right["y"] == left["y"]
    assert right["x"] > left["x"] + left["width"]

    expect(tab.get_by_text("The end.")).to_be_hidden()
    tab.get_by_text("lines with no point").click()
    expect(tab.locator("#document .number:visible")).to_have_text([str(n) for n in range(1, 47)])


def test_a_duel_on_a_revised_document_shows_which_earlier_points_are_settled(page, plan, tab):
    first = aside(duels.agreed, plan, duels.edit(), duels.edit("every request", "each request"))
    plan.write_text(duels.PLAN.replace("one day", "one minute"))
    second = aside(duels.argued, plan, duels.says(duels.answer("E2")), duels.says(duels.answer("E2")))

    tab.goto(page.url(second.id))

    expect(tab.locator("#earlier .text")).to_have_text(["Fault 2.", "Fault 1."])
    expect(tab.locator("#earlier .tag")).to_have_text(["remains", "settled"])
    tab.get_by_role("link", name=first.id).click()
    expect(tab.locator("#points .tag")).to_have_text(["agreed", "agreed"])
