"""The one way to a tool, for a call from the host and for one from a program in the sandbox.

The host keeps the count of a step's calls, since it alone also hears of those that a CLI agent makes with its own
tools. So a call from inside is reported to the host, and runs only once the host has counted it.
"""

import asyncio
import contextlib
from typing import TYPE_CHECKING

from chalk.proctor.student import seat
from chalk.protocol.errors import Fault
from chalk.protocol.link import Link
from chalk.protocol.mcp import ToolOutput
from chalk.protocol.requests import ReportCall

if TYPE_CHECKING:
    from chalk.proctor.toolbox import Toolbox

_STEP_IS_OVER = ToolOutput.of_text("The step is over.", is_error=True)


class Dispatcher:
    def __init__(self, toolbox: "Toolbox", link: Link) -> None:
        self.toolbox = toolbox
        self._link = link
        self._sending = asyncio.Lock()  # Many large messages at once would pass what the host agrees to hold.

    async def call(self, name: str, arguments: dict[str, object], *, is_counted: bool) -> tuple[ToolOutput, object]:
        """A call's output, and its structured content. The host has counted the calls that it makes itself."""
        if seat.turn_is_over:
            return _STEP_IS_OVER, None
        if is_counted:
            return await self.toolbox.call(name, arguments)
        async with self._sending:
            report = await self._link.open(ReportCall(name, arguments))
        with report:
            may_run = await report.receive()
            if not may_run or seat.turn_is_over:
                return _STEP_IS_OVER, None
            output, structured = await self.toolbox.call(name, arguments)
            with contextlib.suppress(Fault):  # The host then records that no output came.
                async with self._sending:
                    await report.send_json(output)
                await report.closed.wait()
            return output, structured
