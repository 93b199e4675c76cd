"""The manual agrees with the product."""

import re
import subprocess
import sys

import pytest
from support import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_reference_is_current():
    code = "import reference as r; assert r.PAGE.read_text() == r.render(), 'run python tests/docs/reference.py'"
    subprocess.run([sys.executable, "-c", code], cwd=REPOSITORY / "tests/docs", check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
