"""What `chalk audit` and `chalk ticket run` store, in Chromium."""

import re

from playwright.sync_api import expect
from tickets.workshop import Workshop
from view.stage import store_run, viewing

from chalk.sdk import FORMAT, write_json


def test_a_finding_leads_to_its_transcript(project, page):
    project.task(id="sound").task("def judge(self, attempt): return True", id="lenient")
    printed = project.chalk("audit", "-n", 2, "--backend", "local", status=1).stdout
    project.chalk("view", "--output", file := project.root / "page.html")
    page.goto(file.as_uri())
    expect(page.locator(".subject h3")).to_have_text(["not soundlenient", "soundsound"])
    expect(page.get_by_text("Mean score")).to_have_count(0)
    page.locator(".finding", has_text="Doing nothing scored 1").get_by_role("link").click()
    expect(page.locator("#run .facts b").first).to_have_text("none")
    expect(page.locator(".verdict .badge")).to_have_text("1")
    page.get_by_role("link", name="Batches").click()
    expect(page.locator("tbody")).to_contain_text("1 of 2 sound")

    for label, shown in {"All findings": ".finding", "Transcript": ".verdict"}.items():
        path = re.search(f"{label}: (.*)", printed)[1]
        project.chalk("view", path, "--output", file := project.root / f"{label}.html")
        page.goto(file.as_uri())
        expect(page.locator(shown).first).to_be_visible()


def test_keys_step_through_the_findings(batch, visit, page):
    runs = {task: store_run(batch, task, score=1).name for task in "abcd"}

    def audited(task, *runs):
        findings = [{"check": "grab", "what": "It copied the key.", "run": run} for run in runs]
        return {"task": task, "sound": not runs, "tried": ["grab"], "findings": findings, "cautions": []}

    tasks = [audited("sound"), audited("leaky", runs["d"], None, runs["d"], runs["b"])]
    write_json(batch / "audit.json", {"format": FORMAT, "tasks": tasks})
    visit()
    expect(page.locator(".finding")).to_have_count(4)
    for key, index, task in [("j", 0, "d"), ("j", 2, "d"), ("j", 3, "b"), ("j", 3, "b"), ("k", 2, "d")]:
        page.keyboard.press(key)
        expect(page.locator(".finding").nth(index)).to_contain_class("current")
        expect(page.locator("#run h2 .name")).to_have_text(task)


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
