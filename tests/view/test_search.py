"""Searching one transcript, and every transcript of a batch, in Chromium."""

import random

from playwright.sync_api import expect
from view.stage import call, names, spend, store_run, verdict

from chalk_view.library import Library


def box(page):
    return page.get_by_placeholder("Search this transcript")


def found(page):
    return page.locator(".found span")


def current(page):
    return page.locator("mark.current")


def logs(count):
    return [{"type": "log", "text": f"filler {number}"} for number in range(count)]


def test_each_match_comes_into_view_in_turn_and_clearing_keeps_the_place(batch, visit, page):
    lines = [f"line {number}" + " Walrus" * (number in (400, 800)) for number in range(1, 901)]
    system = {"type": "message", "role": "system", "text": "You are a walrus."}
    events = [system, *call("bash", "\n".join(lines), command="make"), *logs(200), verdict(animal="walrus")]
    store_run(batch, "long", events=events, score=1)
    visit("run=long.1")
    box(page).fill("walrus")
    for number, before in enumerate(["You are a ", "line 400 ", "line 800 ", "", "You are a "]):
        expect(found(page)).to_have_text(f"{number % 4 + 1} of 4")
        expect(current(page)).to_be_in_viewport()
        assert current(page).evaluate("mark => mark.previousSibling?.data ?? ''").endswith(before)
        box(page).press("Enter")
    for _ in range(3):
        box(page).press("Shift+Enter")
    expect(found(page)).to_have_text("3 of 4")

    top = page.locator(".text", has_text="line 800").bounding_box()["y"]
    for _ in "walrus":
        box(page).press("Backspace")
    expect(page.locator("mark")).to_have_count(0)
    assert page.locator(".text", has_text="line 800").bounding_box()["y"] == top


def test_just_what_is_shown_is_searched(batch, visit, page):
    picture = {"type": "image", "mimeType": "image/png", "data": "QUJDREVG"}
    events = [
        *call("bash", "one result", "toolu_hidden", command="ls"),
        *call("draw", result={"content": [picture]}),
        verdict(wrong_cases=31337, nested={"is_close": False}),
    ]
    store_run(batch, "shown", events=events, score=1)
    visit("run=shown.1")
    for shown in ("31337", "wrong_cases", "is_close: false", "result"):
        box(page).fill(shown)
        expect(current(page)).to_have_text(shown)
        expect(found(page)).to_have_text("1 of 1")
    for stored in ("toolu_hidden", "tool_call", "arguments", "QUJD", "details"):
        box(page).fill(stored)
        expect(found(page)).to_have_text("No match")


def test_every_match_that_is_counted_is_marked(batch, visit, page):
    """Matches run across code, escape codes and the edges of what is unfolded."""
    chance = random.Random(0)

    def text(size):
        return "".join(chance.choices(["a`b", "`", "\x1b[1m", "😀", "\u202e", "\n", "x" * 300], k=size))

    texts = [text(60), text(60), "a`b" + "y" * 9000 + "A`B"]
    events = [
        {"type": "message", "role": "assistant", "text": texts[0]},
        *call("bash", texts[1]),
        *call("write_file", path="new", content=texts[2]),
    ]
    store_run(batch, "mixed", events=events, score=1)
    total = sum(each.lower().count("a`b") for each in texts)
    visit("run=mixed.1&find=a`b")
    for number in range(1, total + 1):
        expect(found(page)).to_have_text(f"{number} of {total}")
        assert "".join(current(page).all_text_contents()).lower() == "a`b"
        page.keyboard.press("n")


def test_the_word_outlasts_esc_the_next_run_and_a_reload(batch, visit, page):
    store_run(batch, "a", events=call("bash", "walrus"), score=1)
    store_run(batch, "b", events=[*logs(60), *call("bash", "walrus, walrus")], score=1)
    visit("run=a.1")
    expect(names(page)).to_have_count(2)
    page.keyboard.type("/walrus")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(found(page)).to_have_text("1 of 2")
    page.reload()
    expect(current(page)).to_be_in_viewport()
    page.keyboard.press("N")
    expect(found(page)).to_have_text("2 of 2")
    page.keyboard.press("Escape")
    expect(page.locator("#run")).to_be_hidden()


def test_a_search_of_the_batch_counts_as_each_transcript_does(batch, visit_either, page):
    said = 'ÉCHEC: "<b>" 😀'
    store_run(batch, "none", events=call("bash", id=said, command="ls"), score=1)
    store_run(batch, "once", events=[*logs(3), spend(1), verdict(why=said)], score=0)
    store_run(batch, "twice", events=call("bash", f"before {said}\n" + "filler\n" * 400_000 + said), score=1)
    store_run(batch, "very-late", events=[*call("bash", "filler\n" * 400_000), *call("bash", said)], score=1)
    visit_either("tab=search")
    page.get_by_placeholder("Search every run").fill(said.lower())
    expect(page.locator(".filters .quiet")).to_have_text("In 3 runs")
    expect(names(page)).to_have_text(["once #1", "twice #1", "very-late #1"])
    expect(page.locator("tbody td:nth-child(3)")).to_have_text(["1", "2", "1"])
    expect(page.locator("tbody code")).to_have_text([said, f"before {said}", said])
    page.get_by_placeholder("Search every run").press("Enter")
    expect(current(page)).to_be_in_viewport()
    page.keyboard.press("j")
    expect(found(page)).to_have_text("1 of 2")


def test_the_server_sends_only_transcripts_that_may_match(tmp_path):
    store_run(tmp_path, "with", events=[{"type": "network", "host": "Example.test", "port": 443}], score=1)
    store_run(tmp_path, "without", events=call("bash", "\\u0065xample.test 443"), score=1)
    answer = Library(tmp_path).search(tmp_path.name, "example.TEST:443", "")
    assert [each["run"]["task"] for each in answer["transcripts"]] == ["with"]
