"""The student's changes, in Chromium."""

import json
import shutil
from pathlib import Path

from playwright.sync_api import expect
from view.stage import store_run

from chalk.sdk import Result
from chalk_view.changes import changes_of

MARKUP = '</script><img src=x onerror="window.ran=1">'
TASK = f"""
    def setup(self):
        self.key = "secret-attribute"
        Path("notes").write_text("one\\ntwo\\n")
        os.system("umask 077; echo secret-content | tee secret-name > /root_data/secret-drawn")

    @property
    def steps(self):
        work = "sed -i s/two/three/ notes; rm -f secret-*; truncate -s 1T huge; "
        work += '''echo '{MARKUP}' > '/tmp/<b id=made>' '''
        return [Step("Go.", lambda attempt: 1, work)]
"""


def run_into(batch, project, *flags):
    (result,) = project.run("--backend", "local", *flags)
    shutil.copytree(Path(result["dir"]).parent, batch)
    return Result.read(batch / "example.1")


def test_changes_are_loaded_when_opened_and_stay_text(project, batch, page, visit_either):
    run_into(batch, project.task(TASK))
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    visit_either("run=example.1")
    expect(page.locator(".verdict")).to_be_visible()
    assert not any("/changes?" in url for url in asked)
    page.get_by_text("The student's changes").click()
    expect(page.locator(".changed code")).to_have_text(["notes", "/tmp/<b id=made>"])
    expect(page.locator(".changed .badge")).to_have_text(["outside the working directory"])
    expect(page.locator(".changes .aside")).to_have_text(["Not kept, as too large: huge"])
    for summary in page.locator(".changed summary").all():
        summary.click()
    expect(page.locator(".changes :is(.removed, .added)")).to_have_text(["-two", "+three", f"+{MARKUP}"])
    assert page.locator("#made, .changes img").count() == 0
    page.get_by_placeholder("Search this transcript").fill("+three")
    expect(page.locator(".changes mark.current")).to_be_in_viewport()


def test_a_run_with_no_kept_work_says_so(batch, page, visit_either):
    store_run(batch, "old", score=1)
    visit_either("run=old.1")
    page.get_by_text("The student's changes").click()
    expect(page.locator(".changes .aside")).to_have_text("This run has no kept work.")


def test_no_page_or_export_has_roots_part(project, tmp_path):
    result = run_into(tmp_path / "batch", project.task(TASK))
    assert any(b"secret-content" in file.read_bytes() for file in tmp_path.glob("batch/.work/*"))
    project.chalk("view", tmp_path / "batch", "--output", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "+three" in page
    for text in (page, project.chalk("export", tmp_path / "batch").stdout):
        assert not [word for word in ("name", "content", "drawn", "attribute") if f"secret-{word}" in text]

    record = Path(result.dir, "work.json")
    record.symlink_to(record.rename(tmp_path / "elsewhere.json"))
    assert changes_of(result)["notes"][0] == "This run has no kept work."


def test_many_large_changes_make_a_small_answer_and_damage_is_a_note(project, tmp_path):
    work = "run=for n in $(seq 300); do seq 4000 > file$n; done"
    result = run_into(tmp_path / "batch", project.task(), "--agent", "command", "-A", work)
    changes = changes_of(result)
    assert len(changes["files"]) == 200
    assert len(json.dumps(changes)) < 2 << 20
    assert "and 90 more" in changes["notes"][0]
    shutil.rmtree(tmp_path / "batch/.work")
    assert "lacks the content" in changes_of(result)["notes"][0]
