"""Taking a job to its result: a try, the verdict on it, and the further tries or the control that it calls for."""

import asyncio
import itertools
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from chalk.engine import blame
from chalk.engine.blame import Party, Verdict
from chalk.engine.budget import Budget
from chalk.engine.contracts.agent import Agent
from chalk.engine.contracts.task import Job
from chalk.engine.run import Run
from chalk.engine.runner import Runner
from chalk.engine.store import Result
from chalk.jobs.solutions import Control
from chalk.jobs.steps import Gate, Try
from chalk.protocol.errors import describe
from chalk.protocol.reasons import StopReason

_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 30
_MOST_TRIES_LOST_TO_CROWDING = 4


async def run_job(
    runner: Runner,
    job: Job,
    agent: Agent | None = None,
    gate: Gate | None = None,
    budget: Budget | None = None,
    make_try: Callable[[Run, Job, Gate | None], Try] = Try,
) -> Result:
    """Run a job and store its result. A fault is a result too, after any retries that might help.

    An `agent` that is given can serve only one try.
    """
    retries = 0 if agent else job.settings.retries
    lost_to_crowding = 0
    was_suspected = False
    with Run(runner, job.settings, budget) as run:
        for tries in itertools.count(1):
            await run.begin(job.dir, job.task.id, job.number, job.task)
            attempt = make_try(run, job, gate)
            evidence = await attempt.make(agent)
            verdict = blame.decide(evidence)
            if evidence.machine_ran_out_of_memory and run.place:
                runner.admission.reduce_after(run.place)
                # Chalk itself let too many in, so this does not use up one of the user's retries.
                if retries and run.place.most_at_once > 1:
                    lost_to_crowding = min(lost_to_crowding + 1, _MOST_TRIES_LOST_TO_CROWDING)
            if not verdict or not verdict.may_pass or tries > retries + lost_to_crowding:
                break
            if verdict.wants_control and was_suspected:  # It has happened twice, so it is no passing fault.
                break
            was_suspected |= verdict.wants_control
            run.record_blame(verdict.party, verdict.evidence)
            run.give_up(verdict.message)
            attempt.keeper.draft.discard()
            await _pause_after(tries)
        has_failed = bool(verdict) or any(step["score"] < 1 for step in run.steps)
        trouble = blame.decide(replace(evidence, error=None, has_failed_step=False))
        attempt.keeper.finish(has_failed=has_failed, is_spoiled=bool(trouble))
        attempt.keeper.draft.discard()
        return await _conclude(run, job, verdict, attempt)


async def _pause_after(tries: int) -> None:
    await asyncio.sleep(min(_FIRST_PAUSE_S * 2 ** min(tries - 1, 10), _LONGEST_PAUSE_S))


async def _conclude(run: Run, job: Job, verdict: Verdict | None, attempt: Try) -> Result:
    if verdict and verdict.wants_control:
        verdict = await _settle_by_control(run, job, verdict, attempt.seconds)
    if verdict:
        run.record_blame(verdict.party, verdict.evidence)
    if verdict and verdict.party is not Party.STUDENT:
        return await run.fail(verdict.message)
    try:
        if verdict and not verdict.was_graded:
            _give_zeros(run, job, verdict, attempt.weights)
        score = job.task.course.score(run.steps)
    except Exception as error:
        run.record_bug(error)
        return await run.fail(describe(error))
    return await run.finish(score)


def _give_zeros(run: Run, job: Job, verdict: Verdict, weights: list[float]) -> None:
    """The step that failed scores 0, and so does each that the student can no longer take."""
    details = f"The student broke the sandbox. {verdict.message}"
    if verdict.stop_reason is StopReason.UNREADABLE:
        details = f"The judge could not read the student's work. {verdict.message}"
    while len(run.steps) < len(weights):
        run.end_step(0.0, verdict.stop_reason, details, weights[len(run.steps)])
        if len(run.steps) == len(weights) or job.task.course.is_over(run.steps):
            return
        run.start_step()


async def _settle_by_control(run: Run, job: Job, suspicion: Verdict, seconds: float) -> Verdict:
    """Take the same steps with the same seed and no student. `seconds` is how long the student's try lasted."""
    settings = job.settings.replace(seed=run.seed, keep="none")
    last_step = len(run.steps)
    if not suspicion.was_graded:
        last_step += 1
    least_seconds = seconds if suspicion.control_must_last else 0
    agent = Control(settings, last_step, least_seconds, suspicion.bad_data)
    with tempfile.TemporaryDirectory(prefix="chalk-") as scratch, Run(run.runner, settings, run.budget) as control:
        job = replace(job, settings=settings, dir=Path(scratch, "runs/control/1"))
        for tries in itertools.count(1):
            await control.begin(job.dir, job.task.id, job.number)
            verdict = blame.decide(await Try(control, job).make(agent, last_step))
            met_a_fault = verdict and verdict.party is Party.OUTSIDE and verdict.may_pass
            if not met_a_fault or tries > settings.retries:
                break
            await _pause_after(tries)
    score = control.steps[-1]["score"] if len(control.steps) == last_step else None
    return blame.after_control(suspicion, verdict, score, stood_in=agent.stood_in)
