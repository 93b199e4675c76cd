"""The summary, the lists and their filters, in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from view.stage import names, plan_batch, running, spend, store_batch, store_run, tile, viewing


@pytest.fixture
def mixed(batch):
    store_run(batch, "easy", 1, [spend(0.5)], score=1)
    store_run(batch, "easy", 2, [spend(0.25)], score=0.5, stop_reason="time_limit")
    store_run(batch, "hard", 1, [spend(2)], score=0)
    store_run(batch, "hard", 2, error="The judge raised KeyError.")


def test_the_page_agrees_with_chalk_run(project, page):
    project.task().task("def judge(self, attempt): return 0.25", id="part")
    project.task("def judge(self, attempt): raise KeyError('oops')", id="broken")
    project.chalk("run", "example", "--backend", "local", "--agent", "none")
    printed = project.chalk("run", "--backend", "local", "-n", 2, status=1).stdout
    _, scored, errors, mean, error, once, twice, cost = re.search("^all .*", printed, re.M)[0].split()
    with viewing(project) as url:
        page.goto(url)
        expect(tile(page, "Mean score")).to_have_text(f"{mean}± {error} std err")
        expect(tile(page, "pass@1")).to_have_text(f"{once}pass@2: {twice}")
        for label, figure in {"Scored": scored, "Errors": errors, "Cost": cost}.items():
            expect(tile(page, label).locator("strong")).to_have_text(figure)
        page.get_by_role("link", name="broken #1").click()
        expect(page.locator(".verdict.error")).to_contain_text("KeyError: 'oops'")
        page.get_by_role("link", name="Batches").click()
        expect(page.locator("tbody tr")).to_contain_text([re.compile("solution.*0.625"), re.compile("none.*0.000")])
    expect(page.get_by_role("status")).to_contain_text("Is it still running?")


def test_an_error_is_not_a_zero(mixed, visit_either, page):
    visit_either()
    expect(tile(page, "Mean score")).to_contain_text("0.375")
    expect(tile(page, "Errors")).to_contain_text("1")
    expect(page.locator("tbody .badge")).to_have_text(["1", "0.5", "0", "error"])
    expect(page.locator("figcaption")).to_contain_text(["score", "cost", "time"])
    expect(page.locator(".scores .column:enabled")).to_have_count(3)
    page.get_by_role("link", name="Tasks").click()
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["0.750", "0.000"])
    page.get_by_role("link", name="hard").click()
    expect(names(page)).to_have_text(["hard #1", "hard #2"])


def test_sorting_leaves_errors_last_and_survives_a_reload(mixed, visit, page):
    visit()
    page.get_by_role("button", name="Score").click()
    expect(names(page)).to_have_text(["hard #1", "easy #2", "easy #1", "hard #2"])
    page.keyboard.press("Enter")
    page.reload()
    expect(names(page)).to_have_text(["easy #1", "easy #2", "hard #1", "hard #2"])


def test_filters(mixed, visit, page):
    visit()
    page.get_by_placeholder("Filter").press_sequentially("EASY limit")
    expect(names(page)).to_have_text(["easy #2"])
    page.get_by_placeholder("Filter").clear()
    page.get_by_role("button", name="error").click()
    expect(names(page)).to_have_text(["hard #2"])
    page.get_by_role("button", name="error").click()
    page.get_by_role("button", name="1 run from $2.00").click()
    expect(names(page)).to_have_text(["hard #1"])


def test_keys_step_through_the_filtered_runs(mixed, visit, page):
    visit("sort=-cost_usd")
    page.get_by_role("link", name="hard #1").click()
    expect(page.locator("#run h2")).to_have_text("0hard#1")
    page.keyboard.press("j")
    expect(page.locator("#run h2")).to_have_text("1easy#1")
    page.keyboard.press("Escape")
    expect(page.locator("#run")).to_be_hidden()


def test_a_near_miss_is_not_rounded_to_a_pass(batch, visit, page):
    store_run(batch, "near", score=0.9999)
    visit()
    expect(page.locator("tbody .partial")).to_have_text("0.9999")


def test_means_are_rounded_as_the_commands_round_them(batch, visit, page):
    scores = [0.8125, 0.1875, 0.0005, 1.0005]
    for index, score in enumerate(scores):
        store_run(batch, f"task-{index}", score=score)
    visit("tab=tasks")
    expect(page.locator("td.mean")).to_have_text([f"{score:.3f}" for score in scores])


def test_a_huge_mean_stays_short(batch, visit, page):
    store_run(batch, "huge", score=1e300)
    visit()
    expect(tile(page, "Mean score").locator("strong")).to_have_text("1.000e+300")


def test_a_batch_grows_as_it_runs(mixed, batch, visit, page):
    visit()
    expect(names(page)).to_have_count(4)
    with running(batch / "later.1", task="later", number=1):
        expect(page.locator("tbody .badge").last).to_have_text("unfinished")
        expect(tile(page, "Errors").locator("strong")).to_have_text("1")
    store_run(batch, "later", score=1)
    expect(tile(page, "Mean score")).to_contain_text("0.583")


@pytest.mark.parametrize("stored", ["", "[]", "{}", '{"task": "a", "score": "high"}', '{"task": "a", "format": 99}'])
def test_a_damaged_result_hides_no_other(mixed, batch, visit, page, stored):
    (batch / "hard.1/result.json").write_text(stored)
    visit()
    expect(page.locator("tbody .badge")).to_have_text(["1", "0.5", "error", "error"])
    expect(page.locator("tbody")).to_contain_text("newer Chalk" if "99" in stored else "result.json is damaged")


def test_five_thousand_runs(batch, visit, page):
    store_batch(batch, 1000, 5)
    visit()
    expect(tile(page, "Scored")).to_contain_text("4,950")
    expect(names(page)).to_have_count(100)
    for plot, runs in zip(page.locator("figure").all(), (4950, 5000, 5000), strict=True):
        titles = plot.locator(".column").evaluate_all("bars => bars.map(bar => bar.title)")
        assert sum(int(title.split()[0].replace(",", "")) for title in titles) == runs
    page.get_by_role("button", name="Last page").click()
    expect(page.locator(".pager")).to_contain_text("4,901–5,000 of 5,000")  # noqa: RUF001
    page.get_by_placeholder("Filter").fill("sums/999")
    expect(names(page)).to_have_count(5)


def test_a_phone_needs_no_sideways_scrolling(mixed, visit, page):
    page.set_viewport_size({"width": 360, "height": 700})
    too_wide = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    for place, shown in {"": "tbody", "run=easy.1": ".minor"}.items():
        visit(place)
        expect(page.locator(shown)).to_be_visible()
        assert page.locator("html, #main, #run, .scroller, .reading").evaluate_all(too_wide) == 0


def test_metrics_and_weights_are_shown(batch, visit, page):
    ending = {"type": "step_end", "step": 1, "score": 1, "stop_reason": "finished", "weight": 2, "metrics": {"<b>": 3}}
    store_run(batch, "first", events=[ending], score=1, metrics={"<b>": 3})
    store_run(batch, "second", score=1, metrics={"<b>": 1, "constructor": 5})
    visit()
    expect(page.locator(".metrics .tile")).to_have_text(["<b>2.000mean", "constructor5.000mean"])
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(["\u2013", "5.000"])
    page.get_by_role("button", name="<b>").click()
    expect(names(page)).to_have_text(["second #1", "first #1"])
    page.get_by_role("link", name="first #1").click()
    expect(page.locator(".verdict")).to_contain_text(re.compile("weight 2.*<b>.*3", re.S))


def test_the_filter_matches_only_what_a_row_shows(batch, visit, page):
    for index in range(30):
        store_run(batch, f"sums/{index}", score=1)
    store_run(batch, "sums/8", 7, score=1)
    visit()
    page.get_by_placeholder("Filter").fill("sums 7")
    expect(names(page)).to_have_text(["sums/7 #1", "sums/17 #1", "sums/27 #1"])
    page.get_by_placeholder("Filter").fill("sums #7")
    expect(names(page)).to_have_text(["sums/8 #7"])
    page.get_by_placeholder("Filter").fill("scripted")
    expect(page.locator(".listing")).to_have_text("Nothing matches.")


def test_long_ids_are_shown_whole(batch, visit, page):
    ids = [f"swe-bench-verified/scikit-learn__scikit-learn-{number}" for number in (13007, 13008)]
    for id in ids:
        store_run(batch, id, events=[spend(1)], score=1)
    page.set_viewport_size({"width": 1100, "height": 900})
    visit()
    page.get_by_role("link", name=ids[0]).click()
    expect(page.locator("#run h2 .name")).to_have_text(ids[0])
    cut = "all => all.filter(each => each.scrollWidth > each.clientWidth).length"
    for tab in ("Runs", "Tasks"):
        page.locator(".tabs").get_by_role("link", name=tab).click()
        expect(page.locator(".tabs .chosen")).to_contain_text(tab)
        assert page.locator("td.name, #run h2 .name, .scroller").evaluate_all(cut) == 0


def places(page, count):
    """Where the first rows' cells are."""
    cells = page.locator(f"tbody tr:nth-child(-n + {count}) td")
    return cells.evaluate_all("all => all.map(cell => cell.getBoundingClientRect().toJSON())")


@pytest.mark.parametrize("holding", ["pointer", "selection"])
def test_news_moves_no_row_that_the_reader_is_at(batch, visit, page, holding):
    for task in "bd":
        with running(batch / f"{task}.1", task=task, number=1):
            pass
    visit("sort=score")
    expect(names(page)).to_have_text(["b #1", "d #1"])
    if holding == "pointer":
        names(page).last.hover()
    else:
        names(page).last.evaluate("cell => getSelection().selectAllChildren(cell)")
    before = places(page, 2)

    # The first results bring plots, metrics, columns and buttons, and each would push the rows.
    store_run(batch, "a", events=[spend(1)], score=0, metrics={"brief": 1})
    store_run(batch, "d", events=[spend(20)], score=0.5, stop_reason="time_limit")
    expect(page.locator("tbody .badge")).to_have_text(["unfinished", "0.5", "0"])
    expect(tile(page, "Scored").locator("strong")).to_have_text("2")
    assert places(page, 2) == before
    if holding == "selection":
        assert page.evaluate("getSelection().toString()") == "d #1"
    else:
        page.mouse.move(0, 0)
        expect(names(page)).to_have_text(["a #1", "d #1", "b #1"])
        expect(page.get_by_role("button", name="brief")).to_be_visible()


def test_a_reload_shows_the_open_runs_row_and_keys_go_on_from_it(batch, visit, page):
    store_batch(batch, 160, 1)
    visit("q=sums")
    expect(names(page)).to_have_count(100)
    page.get_by_placeholder("Filter").press("Escape")
    page.get_by_role("button", name="Next page").click()
    page.get_by_role("link", name="sums/150 #1").click()
    page.evaluate("history.replaceState(null, '', location.hash.replace('&page=1', ''))")
    page.reload()
    expect(page.locator("tr.current")).to_contain_text("sums/150")
    expect(page.locator("tr.current")).to_be_in_viewport()
    page.keyboard.press("k")
    expect(page.locator("#run h2 .name")).to_have_text("sums/149")


def test_the_keyboard_alone_filters_and_opens(mixed, visit, page):
    visit()
    expect(names(page)).to_have_count(4)
    page.keyboard.type("/hard")
    page.keyboard.press("Escape")
    page.keyboard.press("j")
    expect(page.locator("#run h2")).to_have_text("0hard#1")
    expect(page.get_by_placeholder("Filter")).to_have_value("hard")


def test_the_list_tells_batches_apart_wherever_they_are(project, page):
    project.task()
    done, killed = (project.root / "runs/exp" / name for name in ("done", "deep/killed"))
    store_run(done, "easy", score=1)
    plan_batch(killed, ["easy"], 80, agent_options={"effort": "high"})
    for number in range(1, 77):
        settings = {"sampling": {"temperature": 0.5}, "cpus": 4}
        store_run(killed, "easy", number, score=0, backend="docker", conditions={"settings": settings})
    plan_batch(project.root / "runs/starting", ["hard/1"], 2, agent="claude", model="opus")
    with viewing(project, project.root, "--no-open") as url:
        page.goto(f"{url}#all=1")
        expect(page.locator("tbody tr")).to_contain_text(
            [
                re.compile("^hardstarting.*claude · opus0 of 2"),
                re.compile('exp/deep/killed.*backend dockereffort highsampling {"temperature": 0.5}76 of 800.000'),
                re.compile("exp/done.*scripted11.000"),
            ]
        )
        page.get_by_role("link", name="exp/deep/killed").click()
        expect(tile(page, "Scored")).to_have_text("76of 80 runs")
        expect(page.locator("#main .facts")).to_contain_text('sampling {"temperature": 0.5}')


def test_it_opens_before_any_run_and_shows_the_first(project, page):
    with viewing(project) as url:
        page.goto(url)
        expect(page.locator(".empty")).to_contain_text("No runs yet")
        assert not (project.root / "runs").exists()
        store_run(project.root / "runs/first", "easy", score=1)
        expect(names(page)).to_have_text(["easyfirst"])
