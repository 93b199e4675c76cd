"""Whose doing a failure is. This module alone chooses between a 0 and an error, and only from evidence.

| Evidence                                                          | Party   | Result                              |
|-------------------------------------------------------------------|---------|-------------------------------------|
| The judge saw the work, or the student met its sandbox's limits   | student | Graded                              |
| Something outside failed: the machine, the engine, an API, a bug  | outside | Tried again, then no score          |
| Neither                                                           | unknown | Tried again, then perhaps a control |

A control is the same task with the step's own solution in place of the student. Silence is never evidence.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from chalk.engine.contracts.backend import Ending, SandboxSpec
from chalk.engine.failures import JudgeFailed, Unresponsive
from chalk.protocol.errors import ChalkError, RemoteFault, SandboxLost, Transient, describe, traceback_of
from chalk.protocol.layout import Identity
from chalk.protocol.memory import MemoryRecord
from chalk.protocol.reasons import StopReason
from chalk.protocol.requests import BadData, Shortage, Vitals


class Party(StrEnum):
    STUDENT = "student"
    OUTSIDE = "outside"
    UNKNOWN = "unknown"


class Obstructed(RemoteFault):
    """Something could not be done to files or services that the student has had its hands on."""


@dataclass
class Evidence:
    """All that is known of one try, once its sandbox is gone."""

    error: Exception | None = None
    student_acted: bool = False
    spec: SandboxSpec | None = None
    ending: Ending = dataclasses.field(default_factory=Ending)
    vitals: Vitals | None = None
    plugin_error: Exception | None = None
    """What a plugin's service on the host raised when the judge called it."""
    reported_fault: Exception | None = None
    """The task's own code has said that something outside failed, or a model that it called was broken."""
    cache_was_removed: bool = False
    transcript_has_gaps: bool = False
    cut_short_by_earlier_spend: bool = False
    has_failed_step: bool = False
    services: Sequence["ServiceEvidence"] = ()

    @property
    def service_failures(self) -> list[str]:
        return [service.failure for service in self.services if service.failure]

    @property
    def memory(self) -> MemoryRecord | None:
        if self.ending.memory or not self.vitals:
            return self.ending.memory
        return self.vitals.memory

    @property
    def machine_ran_out_of_memory(self) -> bool:
        if any(service.sandbox.machine_ran_out_of_memory for service in self.services):
            return True
        return self.ending.machine_ran_out or bool(self.memory and self.memory.was_robbed)


class ServiceEvidence(NamedTuple):
    """One declared service at the end of a try."""

    name: str
    failure: str | None
    sandbox: Evidence
    """That of its own sandbox, if it has one. The `error` is set if that was lost."""


@dataclass(frozen=True)
class Verdict:
    party: Party
    message: str
    evidence: tuple[str, ...] = ()
    may_pass: bool = False
    """Whether another try could end differently."""
    stop_reason: StopReason = StopReason.SABOTAGE
    wants_control: bool = False
    """Whether the student could have caused this, so that a healthy control would make it the student's."""
    control_must_pass: bool = False
    """Whether the control must earn full marks, as only that shows that the judge can grade right work."""
    control_must_last: bool = False
    """Whether the control must take as long as the student did, as a service can also end by itself in time."""
    bad_data: BadData | None = None
    """What is known of the data on which the judge raised."""
    was_graded: bool = False
    """Whether every judge gave its score. Those scores stand if the failure is the student's."""


def decide(evidence: Evidence) -> Verdict | None:
    """None means that the judge's scores stand."""
    error = evidence.error
    outside = _outside_trouble(evidence)
    if outside:
        # Passing work is voided too, or trouble would raise the mean by giving only failures a second try.
        return Verdict(Party.OUTSIDE, " ".join(outside), outside, may_pass=True)
    # The student may have brought a service down, and then a control has to tell.
    if evidence.reported_fault and not evidence.service_failures:
        fact = describe(evidence.reported_fault)
        return Verdict(Party.OUTSIDE, fact, (fact,), _may_pass(evidence.reported_fault))
    if error is None:
        if evidence.cut_short_by_earlier_spend:
            fact = (
                "A try or an answer that was lost had spent part of the budget, and too little was left. Run it again."
            )
            return Verdict(Party.OUTSIDE, fact, (fact,))
        return _doubt_from_services(evidence)
    message = describe(error)
    if not evidence.student_acted:
        return Verdict(Party.OUTSIDE, message, ("The student had not acted yet.",), _may_pass(error))
    if isinstance(error, JudgeFailed) and evidence.plugin_error:
        fact = "A service on the host failed the judge."
        return Verdict(Party.OUTSIDE, message, (fact,), _may_pass(evidence.plugin_error))
    return _own_limit(evidence, error) or _without_proof(evidence, error)


def after_control(verdict: Verdict, control: Verdict | None, score: float | None, *, stood_in: bool) -> Verdict:
    """`control` is the verdict on the control itself, and `score` is what its last step earned.

    `stood_in` says that the step has no solution, so that a stand-in took the place of the student's text and files.
    """
    party = Party.OUTSIDE
    if stood_in and _came_of_the_work(verdict, control):
        party = Party.STUDENT
        fact = "The judge raised on the student's own work, and did not raise that on a stand-in."
    elif control:
        fact = f"A control without the student failed too: {control.message}"
    elif verdict.control_must_pass and (score or 0) < 1:
        party = Party.UNKNOWN
        fact = "A control without the student showed nothing, as the step has no solution that earns full marks."
    else:
        party = Party.STUDENT
        fact = "A control without the student was healthy."
    return dataclasses.replace(verdict, party=party, evidence=(*verdict.evidence, fact))


def _came_of_the_work(verdict: Verdict, control: Verdict | None) -> bool:
    """That a stand-in gets past the judge proves nothing alone: the judge may break only on right work."""
    assert verdict.bad_data
    stand_in_cleared_it = control is None or (bool(control.bad_data) and control.message != verdict.message)
    return verdict.bad_data.points_at_the_work and stand_in_cleared_it


def _doubt_from_services(evidence: Evidence) -> Verdict | None:
    """A score that was lost while a service was down stands only if the student brought it down."""
    failures = evidence.service_failures
    if not (failures and evidence.has_failed_step):
        return None
    return Verdict(
        Party.UNKNOWN,
        " ".join(failures),
        tuple(failures),
        may_pass=True,
        wants_control=True,
        control_must_last=True,
        was_graded=True,
    )


def _outside_trouble(evidence: Evidence) -> tuple[str, ...]:
    """What spoils a try whether or not anything was seen to fail."""
    facts = []
    if evidence.machine_ran_out_of_memory:
        facts.append("The machine ran out of memory while the sandbox was within its own limit.")
    sandboxes = [evidence, *(service.sandbox for service in evidence.services)]
    if any(each.vitals and each.vitals.hosts_disk_was_full and not each.ending.out_of_memory for each in sandboxes):
        facts.append("The disk on which the backend keeps the sandbox's files was full.")
    for service in evidence.services:
        if service.sandbox.error and not service.sandbox.ending.out_of_memory:
            facts.append(f"The sandbox of the service {service.name} ended within its limits.")
    if evidence.cache_was_removed:
        facts.append("Chalk's cache, which holds the sandbox's runtime, was removed during the run.")
    if evidence.transcript_has_gaps:
        facts.append("The disk was full for so long that events of the transcript were lost.")
    return tuple(facts)


def _own_limit(evidence: Evidence, error: Exception) -> Verdict | None:
    """The verdict if the failure came from the student's meeting a limit of its own sandbox."""

    def students(fact: str, reason: StopReason = StopReason.SABOTAGE) -> Verdict:
        return Verdict(Party.STUDENT, fact, (fact, describe(error)), stop_reason=reason)

    vitals = evidence.vitals
    if isinstance(error, SandboxLost) and evidence.ending.out_of_memory:
        return students("It ran out of memory or disk.", StopReason.MEMORY)
    if isinstance(error, Unresponsive) and error.was_crowded:
        return students("Its processes took all of the sandbox's CPU time.")
    if not (isinstance(error, JudgeFailed) and vitals and evidence.spec):
        return None
    if error.shortage is Shortage.DISK and vitals.student_filled_a_disk:
        return students("It left no room on the disk to grade the work.", StopReason.MEMORY)
    if error.shortage is Shortage.PROCESSES and vitals.students_threads > evidence.spec.quota.processes / 2:
        return students("Its processes filled the sandbox's process table.")
    if vitals.dead_services and _killed_at_own_limit(evidence):
        names = ", ".join(vitals.dead_services)
        return students(f"It ran out of memory, and the task's own {names} died.", StopReason.MEMORY)
    return None


def _without_proof(evidence: Evidence, error: Exception) -> Verdict:
    message = describe(error)
    if isinstance(error, SandboxLost):
        return Verdict(Party.OUTSIDE, message, ("The sandbox ended within its limits.",), may_pass=True)
    grounds = _grounds_for_suspicion(evidence, error)
    bad_data = error.bad_data if isinstance(error, JudgeFailed) else None
    if grounds:
        has_cause = bool(evidence.service_failures) or not isinstance(error, JudgeFailed) or bool(error.shortage)
        return Verdict(
            Party.UNKNOWN,
            message,
            (message, *grounds),
            may_pass=True,
            wants_control=True,
            control_must_pass=not has_cause,
            control_must_last=bool(evidence.service_failures or (evidence.vitals and evidence.vitals.dead_services)),
            bad_data=bad_data,
        )
    if bad_data:
        # Another try would only give wrong work a second chance.
        return Verdict(
            Party.UNKNOWN,
            message,
            (message, "Work that the judge did not expect can cause that."),
            stop_reason=StopReason.UNREADABLE,
            wants_control=True,
            control_must_pass=True,
            bad_data=bad_data,
        )
    if isinstance(error, Unresponsive):
        return Verdict(Party.UNKNOWN, message, ("The sandbox was silent, and not overloaded.",), may_pass=True)
    return Verdict(Party.OUTSIDE, message, ("Nothing that the student can reach was involved.",), _may_pass(error))


def _grounds_for_suspicion(evidence: Evidence, error: Exception) -> tuple[str, ...]:
    """The ways in which the student could have reached what failed."""
    failed_inside = isinstance(error, JudgeFailed | RemoteFault)
    is_root = evidence.spec and evidence.spec.identity is Identity.ROOT
    grounds = []
    if isinstance(error, Obstructed):
        grounds.append("The student could change what this relies on.")
    if is_root and (failed_inside or isinstance(error, Unresponsive)):
        grounds.append("The student was root.")
    if isinstance(error, JudgeFailed) and _could_cause(error.shortage, evidence):
        grounds.append(f"The judge ran out of {error.shortage}, which it shares with the student's work.")
    if isinstance(error, Unresponsive) and error.was_throttled:
        grounds.append("The sandbox was using all of its CPU time.")
    if isinstance(error, Unresponsive) and evidence.vitals and evidence.vitals.waits_for_a_named_pipe:
        grounds.append("A file that the task opened was a named pipe.")
    if failed_inside and evidence.vitals and evidence.vitals.dead_services:
        grounds.append(f"The task's own {', '.join(evidence.vitals.dead_services)} had died.")
    is_about_data = isinstance(error, JudgeFailed) and error.bad_data
    if evidence.service_failures:
        grounds += evidence.service_failures
    elif evidence.services and isinstance(error, JudgeFailed | Unresponsive) and not is_about_data:
        grounds.append("The student could reach the task's services.")
    return tuple(grounds)


def _could_cause(shortage: Shortage | None, evidence: Evidence) -> bool:
    if shortage is Shortage.PROCESSES:
        return bool(evidence.vitals and evidence.vitals.students_threads)
    return shortage is not None


def _killed_at_own_limit(evidence: Evidence) -> bool:
    return bool(evidence.memory and evidence.memory.kills and evidence.memory.met_limit)


def _may_pass(error: Exception) -> bool:
    """Chalk's other errors, such as a bad key or a judge that raises, would only come again."""
    is_bug = not isinstance(error, ChalkError) or bool(traceback_of(error))
    return is_bug or isinstance(error, Transient | Unresponsive)
