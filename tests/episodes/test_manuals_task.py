"""The customer-support task of docs/episodes.md, with a scripted customer and a scripted student."""

import re

import pytest
from support import REPOSITORY

from chalk_gateway.testing import Call, ScriptedModel


def script(mistake):
    def reply(seen):
        messages = seen.body["messages"]
        if "tools" not in seen.body:
            order = re.search(r"order (\d+)", messages[0]["content"])[1]
            return {1: "Hello?", 3: f"Cancel order {order}."}.get(len(messages), "BYE")
        asked = re.search(r"Cancel order (\d+)", str(messages[-1]))
        if not asked:
            return "Can I help?"
        sql = f"UPDATE orders SET status = 'cancelled' WHERE id = {asked[1]} {mistake}"
        return Call("bash", {"command": f'psql -h db -U shop postgres -c "{sql}"'})

    return reply


@pytest.mark.parametrize(("mistake", "score"), [("", 1), ("OR true", 0)])
def test_the_support_task(project, mistake, score):
    page = (REPOSITORY / "docs/episodes.md").read_text()
    project.write(*re.search(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL).groups())
    words = re.search(r"```sh\nchalk run (.*)", page)[1].replace("gpt-5", "gpt-4o").split()
    with ScriptedModel(script(mistake)) as model:
        (result,) = project.run(*words, "--backend", "local", env=model.env("anthropic") | model.env("openai"))
    assert (result["score"], result["metrics"]) == (score, {"turns": 2}), result
