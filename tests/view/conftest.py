import pytest
from playwright.sync_api import expect
from view.stage import chromium, viewing

from chalk.testing import Project

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the session: while Playwright is open, no other test could run an event loop in this thread.
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab in which any error, or any breach of the page's policy, fails the test."""
    page, complaints = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("console", lambda said: "Failed to load" in said.text or complaints.append(said.text))
    page.complaints = complaints
    yield page
    page.close()
    assert not complaints


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    """One project whose runs are being served, and the address."""
    project = Project(tmp_path_factory.mktemp("viewed"))
    (project.root / "runs").mkdir()
    with viewing(project) as url:
        yield project, url


@pytest.fixture
def batch(served, tmp_path):
    """A new folder among the served batches."""
    return served[0].root / "runs" / tmp_path.name


@pytest.fixture
def visit(served, batch, page):
    """Opens the served page at `batch`."""
    return lambda place="": page.goto(f"{served[1]}#batch={batch.name}&{place}")


@pytest.fixture(params=["served", "static"])
def visit_either(request, served, batch, page, visit, tmp_path):
    """As `visit`, and then with a file from `--output`."""

    def visit_file(place=""):
        served[0].chalk("view", batch, "--output", tmp_path / "page.html")
        page.goto(f"{(tmp_path / 'page.html').as_uri()}#batch={batch.name}&{place}")

    return visit if request.param == "served" else visit_file
