"""What `chalk audit` and `chalk ticket run` store, in Chromium."""

from playwright.sync_api import expect
from tickets.workshop import Workshop
from view.stage import viewing


def test_a_finding_leads_to_its_transcript(project, page):
    project.task(id="sound").task("def judge(self, attempt): return True", id="lenient")
    project.chalk("audit", "-n", 2, "--backend", "local", status=1)
    project.chalk("view", "--output", file := project.root / "page.html")
    page.goto(file.as_uri())
    expect(page.locator(".subject h3")).to_have_text(["not soundlenient", "soundsound"])
    expect(page.get_by_text("Mean score")).to_have_count(0)
    page.locator(".finding", has_text="Doing nothing scored 1").get_by_role("link").click()
    expect(page.locator("#run .facts b").first).to_have_text("none")
    expect(page.locator(".verdict .badge")).to_have_text("1")
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("tbody")).to_contain_text("1 of 2 sound")


def test_a_tickets_loops_are_runs(tmp_path, page):
    shop = Workshop(tmp_path / "code")
    shop.ticket()
    shop.work("if [[ -e broken ]]; then mv broken a; else touch broken; fi")
    with viewing(shop) as url:
        page.goto(url)
        expect(page.locator(".subject")).to_contain_text("doneT-1branch chalk/T-1loops 2")
        loops = page.locator("tbody tr", has_text="T-1/loop")
        expect(loops.locator(".badge")).to_have_text(["0", "1"])
        loops.first.click()
        expect(page.locator(".verdict")).to_contain_text("`bash check.sh` ended with status 1.")
