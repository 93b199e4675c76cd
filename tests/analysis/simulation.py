"""Made-up pairs of students whose true difference is known, for checking an interval."""

import random
from dataclasses import dataclass


@dataclass(frozen=True)
class World:
    """A's skill at a task is drawn from Beta(alpha, beta). B makes up `gain` of what A lacks, more on some tasks."""

    alpha: float
    beta: float
    gain: float
    is_graded: bool = False

    @property
    def difference(self):
        return self.gain * self.beta / (self.alpha + self.beta)

    def draw_task(self, chance):
        a = chance.betavariate(self.alpha, self.beta)
        return a, a + (1 - a) * self.gain * chance.uniform(0.5, 1.5)

    def draw_score(self, chance, skill):
        if self.is_graded:
            return skill + chance.uniform(-1, 1) * min(skill, 1 - skill)
        return float(chance.random() < skill)


WORLDS = {
    "pass or fail, equal": World(2, 2, 0),
    "pass or fail, better": World(2, 2, 0.3),
    "pass or fail, near 0": World(0.5, 12, 0.03),
    "pass or fail, near 1": World(12, 0.5, 0.5),
    "graded, better": World(2, 2, 0.3, is_graded=True),
    "graded, near 1": World(12, 1, 0.3, is_graded=True),
}
RUNS = {"1": (1, 1), "8": (8, 8), "2 to 8": (2, 8)}


def coverage(interval, world, tasks, runs, trials):
    """The share of seeded trials whose interval holds the true difference. With one task, that is the task's own."""
    chance = random.Random(f"{world} {tasks} {runs}")
    covered = 0
    for _ in range(trials):
        skills = [world.draw_task(chance) for _ in range(tasks)]
        pairs = [
            [[world.draw_score(chance, skill) for _ in range(chance.randint(*RUNS[runs]))] for skill in task]
            for task in skills
        ]
        ends = interval(pairs)
        if ends is None:
            return None
        truth = world.difference if tasks > 1 else skills[0][1] - skills[0][0]
        covered += ends[0] <= truth <= ends[1]
    return covered / trials
