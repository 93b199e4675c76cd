"""`chalk scan --ask`: a model reads each run. A run that it gave no answer for is never taken for a no."""

import asyncio
from collections.abc import Callable, Iterator
from pathlib import Path

from chalk.sdk import Settings, Stop, UsageError
from chalk_analysis.evidence.transcript import Transcript
from chalk_analysis.question import prompts_about, verdict_in
from chalk_analysis.scanning import Hit, Scanned
from chalk_gateway.standalone import NoAnswer, StandaloneModel

_AT_ONCE = 8
_MOST_OUTPUT = 4096
_KIND = "asked"


class Asking:
    def __init__(self, question: str, settings: Settings, model: str | None, budget_usd: float) -> None:
        model = model or settings.judge_model
        if not question.strip():
            raise UsageError("--ask needs a question that can be answered with yes or no.")
        if not model:
            raise UsageError("--ask needs a model. Name it with --model PROVIDER/NAME, or the setting `judge_model`.")
        if not budget_usd >= 0:
            raise UsageError(f"--budget-usd must be a number of dollars, not {budget_usd}.")
        self._question = question
        self._budget_usd = budget_usd
        self._model = StandaloneModel(settings, model, budget_usd)
        self.answered = 0

    @property
    def spent_usd(self) -> float:
        return self._model.spent_usd

    async def ask_about(self, runs: list[Path], report: Callable[[Scanned], None]) -> None:
        """Raises `Fault` if the model's API is broken. What was reported until then stands."""
        waiting = iter(runs)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(_AT_ONCE):
                    group.create_task(self._work_through(waiting, report))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._model.close()

    async def _work_through(self, runs: Iterator[Path], report: Callable[[Scanned], None]) -> None:
        for run in runs:
            try:
                hits = await self._hits_in(run)
            except Stop:
                problem = f"The budget of ${self._budget_usd:g} is too small for them all. Raise --budget-usd."
                report(Scanned(problem=problem))
            except (NoAnswer, OSError) as error:
                report(Scanned(problem=f"{run}: {error}"))
            else:
                self.answered += 1
                report(Scanned(hits))

    async def _hits_in(self, run: Path) -> list[Hit]:
        transcript = Transcript(run)
        last = max(0, len(transcript) - 1)
        unanswered: NoAnswer | None = None
        for prompt in prompts_about(transcript, self._question):
            answer = await self._model.ask(prompt, _MOST_OUTPUT)
            verdict = verdict_in(answer)
            if verdict is None:
                unanswered = NoAnswer(f"The model said neither yes nor no, but {answer[-100:]!r}.")
            elif verdict.is_yes:
                event = last if verdict.event is None else min(verdict.event, last)
                return [Hit(run, verdict.why, event, _KIND)]
        if unanswered:
            raise unanswered
        return []
