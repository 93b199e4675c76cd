"""One run, in Chromium."""

import base64
import random
import re
import shutil
import textwrap

import pytest
from playwright.sync_api import expect
from view.stage import SHAPES, call, running, store_long_run, store_run, verdict, viewing

from chalk.sdk import EVENTS
from chalk_gateway.testing import Call, Error, Say, ScriptedModel

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
MARKUP = '</script><!--<script>"><img src=x onerror="window.ran=1"><b id=made>&amp;'
CODES = "\x1b[31mred\x1b]0;title\x07\rover\u202eesrever"
CODES_SHOWN = "␛[31mred␛]0;title␇␍over\\u{202e}esrever"
FIRST_PIXEL = """async (bytes) => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), 0, 0);
    return [...canvas.getImageData(0, 0, 1, 1).data.slice(0, 3)];
}"""


def test_a_real_run_is_followed_to_its_verdict(local, project, page):
    student = local.seat(project.task())
    student.bash("echo 41 > answer.txt; echo begun")
    with viewing(project, student.run.dir, "--no-open") as url:
        page.goto(url)
        expect(page.locator(".answer")).to_have_text("begun")
        expect(page.locator(".reading")).to_contain_text("This run has not ended.")
        student.call("replace_in_file", file_path="answer.txt", old="41", new="42")
        student.bash(f"echo {PNG} | base64 -d > dot.png")
        student.call("view_image_file", file_path="dot.png")
        expect(page.locator(".diff :is(.removed, .added)")).to_have_text(["-41", "+42"])
        expect(page.locator(".answer img")).to_have_js_property("naturalWidth", 1)
        assert student.score("It is 42.") == 1
        expect(page.locator(".student .prose")).to_have_text("It is 42.")
        expect(page.locator(".verdict .badge")).to_have_text("1")
        expect(page.locator("#run h2 .badge")).to_have_text("1")
        expect(page.locator(".tool")).to_have_count(4)


def test_model_calls_are_shown_with_their_cost(project, page):
    project.task().write("chalk.toml", "[prices.scripted]\ninput = 1000\noutput = 0")
    script = [Error(529), Say(calls=[Call("bash", {"command": "echo 42 > answer.txt"})]), Say("Done.", reasoning="Hm.")]
    with ScriptedModel(script) as model:
        project.run("--backend", "local", "--agent", "builtin", "--model", "anthropic/scripted", env=model.env())
    with viewing(project) as url:
        page.goto(url)
        page.get_by_role("link", name="example #1").click()
        expect(page.locator("summary")).to_contain_text(["tools: bash", "model error", "100 in, 10 out", "$0.10"])
        expect(page.locator("#run .facts")).to_contain_text("tokens 220cost $0.20")
        expect(page.locator(".student .prose")).to_have_text(["Hm.", "Done."])
        expect(page.locator(".student")).to_have_count(1)
        page.locator("summary").last.click()
        expect(page.locator(".unfolded")).to_contain_text("routehost")
        page.locator("summary", has_text="tools: bash").click()
        expect(page.locator(".unfolded").first).to_contain_text("inputSchema")


def test_a_real_students_markup_and_escape_codes_stay_text(local, project, batch, visit_either, page):
    student = local.seat(project.task("def judge(self, attempt): return Score(0, {attempt.answer: attempt.answer})"))
    student.call("write_file", file_path="said", content=MARKUP + CODES)
    student.bash("cat said")
    student.call(MARKUP, **{MARKUP: MARKUP})
    student.score(MARKUP + CODES)
    shutil.copytree(student.run.dir, batch / "run")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    visit_either("run=run")
    for place in (".added", ".tool:has(.command) .answer", ".student .prose", ".verdict dt", ".verdict dd"):
        expect(page.locator(place)).to_contain_text(MARKUP + CODES_SHOWN)
    expect(page.locator(".refused .head b")).to_have_text(MARKUP)
    assert page.locator("img, #made").count() == 0
    assert page.evaluate("window.ran") is None
    assert all(url.startswith(page.url.partition("#")[0]) for url in requests)


def test_markup_in_names_stays_text(batch, visit_either, page):
    store_run(batch, MARKUP, events=[{"type": MARKUP, "innerHTML": MARKUP}], error=MARKUP).rename(batch / '"><b>&')
    visit_either()
    page.locator("tbody a").click()
    for place in ("td.name", "td.reason", "#run h2", ".other .head", ".other dd", ".verdict"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.locator("img, #made").count() == 0


def test_the_policy_holds_even_if_markup_got_in(batch, visit_either, page):
    store_run(batch, "plain", score=1)
    visit_either()
    expect(page.locator("tbody")).to_be_visible()
    breaches = page.evaluate("""async () => {
        const seen = new Set();
        addEventListener("securitypolicyviolation", (event) => seen.add(event.effectiveDirective));
        try { document.body.innerHTML = "<b>" } catch {}
        document.body.append(Object.assign(document.createElement("style"), { textContent: "b {}" }));
        await new Promise((onerror) => Object.assign(new Image(), { onerror, src: "dot.png" }));
        while (seen.size < 3) await new Promise(requestAnimationFrame);
        return [...seen].sort();
    }""")
    assert breaches == ["img-src", "require-trusted-types-for", "style-src-elem"]
    page.complaints.clear()


def test_only_raster_images_are_drawn(batch, visit, page):
    svg = base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" width="5" height="5"/>').decode()
    kinds = ("image/svg+xml", "text/html", "image/png")
    content = [{"type": "image", "mimeType": kind, "data": svg} for kind in kinds]
    store_run(batch, "drawn", events=call("draw", result={"content": content}), score=1)
    visit("run=drawn.1")
    expect(page.locator(".answer .aside")).to_contain_text(kinds[:2])
    expect(page.locator("img")).to_have_js_property("complete", True)
    expect(page.locator("img")).to_have_js_property("naturalWidth", 0)


def test_odd_events_are_shown_plainly(batch, visit, page):
    odd = [{"type": "weather", "sky": "clear"}, {"type": "constructor"}, *call("edit", old=[1], new=None, command=7)]
    folder = store_run(batch, "odd", events=odd, score=1)
    with open(folder / EVENTS, "ab") as file:
        file.write(b'\xff not json\r\n\n{"type": "log", "text": "after"}\r\n{"type": "cut sh')
    visit("run=odd.1")
    expect(page.locator(".head b")).to_have_text(["weather", "constructor", "edit", "Damaged line", "Log"])
    expect(page.locator(".other").first).to_contain_text("skyclear")
    expect(page.locator(".tool")).to_contain_text(re.compile(r"old=\[1\] new=null command=7"))


def test_every_diff_gives_back_both_texts(batch, visit, page):
    chance = random.Random(0)
    edits = [[chance.choices(["a", "b", "-c", "+d", "e e"], k=chance.randrange(8)) for _ in "ab"] for _ in range(100)]
    calls = [call("Edit", old_string="\n".join(old), new_string="\n".join(new)) for old, new in edits]
    store_run(batch, "edits", events=[event for pair in calls for event in pair], score=1)
    visit("run=edits.1")
    expect(page.locator(".diff")).to_have_count(len(edits))
    shown = page.locator(".diff .text").evaluate_all("all => all.map(diff => diff.innerText.split('\\n'))")
    for lines, edit in zip(shown, edits, strict=True):
        assert [[line[1:] for line in lines if line and line[0] != other] for other in "+-"] == edit


def test_a_retry_replaces_the_transcript_and_the_first_try_is_kept(batch, visit, page):
    with running(batch / "flaky.1", task="flaky") as log:
        log.emit("log", text="first")
    visit("run=flaky.1")
    expect(page.locator(".output")).to_have_text(["first"])
    store_run(batch, "flaky", events=[{"type": "log", "text": "second" * 50}], score=1)
    expect(page.locator(".output")).to_have_text(["second" * 50])
    page.get_by_role("link", name="try 1").click()
    expect(page.locator(".output")).to_have_text(["first"])
    expect(page.locator("#run h2 .badge")).to_have_text("retried")


def test_a_live_run_is_followed_only_from_its_end(batch, visit, page):
    with running(batch / "busy.1", task="busy") as log:
        visit("run=busy.1")
        expect(page.locator(".reading")).to_contain_text("This run has not ended.")
        for number in range(200):
            log.emit("log", text=f"line {number}")
        expect(page.get_by_text("line 199")).to_be_in_viewport()
        page.get_by_role("button", name="First page").click()
        log.emit("log", text="one more")
        expect(page.locator("#run .pager")).to_contain_text("of 201")
        expect(page.get_by_text("line 0")).to_be_in_viewport()


def test_long_text_is_shown_whole_on_request(batch, visit, page):
    text = "\n".join(f"line {number} 😀" for number in range(20_000))
    store_run(batch, "long", events=call("bash", text), score=1)
    visit("run=long.1")
    for _ in range(2):
        page.get_by_role("button", name="Show more").click()
    assert page.locator(".answer").inner_text() == text


@pytest.mark.parametrize("calls", [min(SHAPES.values()), max(SHAPES.values())])
def test_a_transcript_of_fifty_megabytes(batch, visit, page, calls):
    assert (store_long_run(batch, 50_000_000, calls) / EVENTS).stat().st_size >= 50_000_000
    visit("run=long.1")
    page.get_by_placeholder("Search this transcript").fill("NEEDLE")
    expect(page.locator(".tool:has(mark) .command")).to_have_text([f"step {calls}"])
    expect(page.locator("mark")).to_be_in_viewport()
    page.get_by_placeholder("Search this transcript").clear()
    page.get_by_role("button", name="End").click()
    expect(page.get_by_text("Ended at")).to_be_in_viewport()
    assert len(page.locator("#run").text_content()) < 500_000
    shutil.rmtree(batch)


def test_a_static_file_holds_a_transcript_of_many_parts(batch, served, page, tmp_path):
    store_long_run(batch, 7_000_000, 300)
    served[0].chalk("view", batch / "long.1", "--output", file := tmp_path / "page.html")
    assert str(batch.parent) not in file.read_text()
    page.goto(file.as_uri())
    expect(page.locator("#run .pager")).to_contain_text("of 301")


def test_text_inside_lists_and_objects_reads_as_it_was_printed(batch, visit, page):
    traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'x'"
    details = verdict(failures=[{"test": "test_a", "output": traceback}, traceback], sizes=[1, None], none={"a": []})
    store_run(batch, "nested", events=[*call("run", code='print("a")\n1'), details], score=1)
    visit("run=nested.1")
    expect(page.locator("#run dd")).to_have_count(4)
    assert page.locator("#run dd").all_inner_texts() == [
        'print("a")\n1',
        f"- test: test_a\n  output:\n{textwrap.indent(traceback, '    ')}\n- {textwrap.indent(traceback, '  ')[2:]}",
        "[1, null]",
        "a: []",
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_both_black_and_white_show_on_a_transparent_picture(batch, visit, page, scheme):
    clear = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAAC0lEQVR4nGNgAAIAAAUAAXpeqz8AAAAASUVORK5CYII="
    picture = {"type": "image", "mimeType": "image/png", "data": clear}
    store_run(batch, "drawn", events=call("draw", result={"content": [picture]}), score=1)
    page.emulate_media(color_scheme=scheme)
    visit("run=drawn.1")
    expect(page.locator("img")).to_have_js_property("naturalWidth", 1)
    red, green, blue = page.evaluate(FIRST_PIXEL, list(page.locator("img").screenshot()))
    assert 100 < red == green == blue < 210


def test_a_live_run_keeps_the_readers_selection_and_open_sections(batch, visit, page):
    asked, answered = call("bash", "done", command="make all")
    with running(batch / "busy.1", task="busy") as log:
        log.emit("message", role="system", text="Be brief.")
        log.emit(asked.pop("type"), **asked)
        visit("run=busy.1")
        page.get_by_text("System prompt").click()
        expect(page.get_by_text("Be brief.")).to_be_visible()
        page.locator(".command .text").evaluate("text => getSelection().selectAllChildren(text)")
        log.emit(answered.pop("type"), **answered)
        expect(page.locator(".answer")).to_have_text("done")
        assert page.evaluate("getSelection().toString()") == "make all"
        expect(page.get_by_text("Be brief.")).to_be_visible()
