"""A desk for a test that takes the turns itself."""

import contextlib

from chalk.sdk import Run, make_agent


@contextlib.asynccontextmanager
async def open_desk(classroom, spec, folder, settings=None, **how):
    settings = settings or classroom.runner.settings
    with Run(classroom.runner, settings) as run:
        await run.begin(folder, spec.label, 1)
        async with run.open_desk(spec, settings.agent and make_agent(settings), **how) as desk:
            yield desk
