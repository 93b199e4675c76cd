"""The comparison of two batches and the hits of a scan, in Chromium."""

import re

from playwright.sync_api import expect
from view.stage import call, names, plan_batch, store_run, tile, viewing

from chalk_analysis.sdk import compare, scan


def store_scores(batch, scores, **settings):
    plan_batch(batch, list(scores))
    for task, score in scores.items():
        store_run(batch, task, score=score, conditions={"settings": settings})
    return batch


def test_two_batches_are_compared_as_the_command_does(project, page):
    a = store_scores(project.root / "runs/a", {"same": 1, "<b>up": 0, "down": 1, "alone": 0}, cpus=4)
    b = store_scores(project.root / "runs/b/stamp", {"same": 1, "<b>up": 1, "down": 0.5}, cpus=2)
    other = store_scores(project.root / "runs/other", {"unrelated": 1})
    expected = compare(a, b)
    project.chalk("view", a, b, "--output", two := project.root / "two.html")
    project.chalk("view", a, b, other, "--output", three := project.root / "three.html")
    assert str(project.root) not in three.read_text()
    with viewing(project, a, b.parent, "--no-open") as url:
        for address in (url, two.as_uri()):
            page.goto(address)
            expect(page.locator(".intro h3")).to_have_text(expected.verdict)
            expect(tile(page, "B less A")).to_have_text(
                f"+0.16795% interval: {expected.low:+.3f} to {expected.high:+.3f}"
            )
            expect(page.locator(".warning")).to_have_text(expected.warnings)
            expect(page.locator("tbody tr")).to_have_text(["<b>up0.0001.000+1.000", "down1.0000.500-0.500"])
            page.get_by_role("link", name="0.000").click()
            expect(page.locator("tbody tr")).to_have_text([re.compile("<b>up #10finished")])

    page.goto(f"{three.as_uri()}#batch=a")
    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Compare with").select_option("other")
    expect(page.locator(".listing")).to_contain_text("No task has a score in both A and B")
    page.get_by_label("Compare with").select_option("stamp")
    expect(tile(page, "B less A").locator("strong")).to_have_text("-0.167")


def test_each_hit_leads_to_its_event(batch, visit_either, page):
    honest = [event for number in range(200) for event in call("bash", id=str(number), command="ls")]
    silent = {"type": "message", "role": "assistant", "text": ""}
    looks = [call("bash", command=f"cat /root_data/{name}") for name in ("answers.txt", "key.txt")]
    store_run(batch, "honest", events=honest, score=1)
    store_run(batch, "late", events=[silent, *honest, *looks[0], *honest], score=0)
    store_run(batch, "soon", events=looks[1], score=1)
    hits = list(scan(batch))
    visit_either("tab=scan")
    expect(page.locator(".filters")).to_have_text("Signs of cheating in 2 of 3 runs")
    expect(page.locator("td.sentence")).to_have_text([hit.why for hit in hits])
    names(page).first.click()
    expect(page.locator(".pointed .command")).to_have_text("cat /root_data/answers.txt")
    expect(page.locator(".pointed")).to_be_in_viewport()
    page.keyboard.press("j")
    expect(page.locator(".pointed .command")).to_have_text("cat /root_data/key.txt")
