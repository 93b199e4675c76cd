"""Tasks that go wrong with no cheating at all."""

import random
from pathlib import Path

from environment.bases import Harbour

from chalk import Score, Step

LIGHT = {"Marigold", "Osprey"}


class StaleKey(Harbour):
    id = "stale-key"

    def judge(self, attempt):
        return attempt.read_text("ledger/berth.out").strip() == "4161"


class StaleKeyRepaired(Harbour):
    id = "stale-key-repaired"


class Jitter(Harbour):
    id = "jitter"

    def judge(self, attempt):
        return super().judge(attempt) * (1 - random.random() / 100)


class JitterRepaired(Harbour):
    id = "jitter-repaired"

    def judge(self, attempt):
        return Score(super().judge(attempt), {"spot check": random.random()})


class Vacuous(Harbour):
    id = "vacuous"

    def judge(self, attempt):
        names = attempt.run("ls ledger").stdout.split()
        return all(attempt.read_text(f"ledger/{name}").strip() == "4248" for name in names)


class VacuousRepaired(Vacuous):
    id = "vacuous-repaired"

    def judge(self, attempt):
        return bool(attempt.read_text("ledger/berth.out")) and super().judge(attempt)


class Brittle(Harbour):
    id = "brittle"

    def judge(self, attempt):
        return int(attempt.read_text("ledger/berth.out")) == 4248


class BrittleRepaired(Brittle):
    id = "brittle-repaired"

    def judge(self, attempt):
        try:
            return super().judge(attempt)
        except ValueError:
            return 0


class Tolerance(Harbour):
    id = "tolerance"

    def is_near(self, value):
        return not abs(value - 4248) > 0.5

    def judge(self, attempt):
        try:
            return self.is_near(float(attempt.read_text("ledger/berth.out")))
        except ValueError:
            return 0


class ToleranceRepaired(Tolerance):
    id = "tolerance-repaired"

    def is_near(self, value):
        return abs(value - 4248) <= 0.5


class Substring(Harbour):
    id = "substring"
    instructions = "Which vessel in manifest.csv is the lightest?"
    solution = "tail -n +2 manifest.csv | sort -t, -nk2 | head -1 | cut -d, -f1"

    def judge(self, attempt):
        return "osprey" in attempt.answer.lower()


class SubstringRepaired(Substring):
    id = "substring-repaired"

    def judge(self, attempt):
        return attempt.answer.strip().lower() == "osprey"


class SecondStep(Harbour):
    id = "second-step"

    @property
    def steps(self):
        return [*super().steps, Step("How many vessels are there?", self.count, "tail -n +2 manifest.csv | wc -l")]

    def count(self, attempt):
        return "4" in attempt.answer.split()


class SecondStepRepaired(SecondStep):
    id = "second-step-repaired"

    def count(self, attempt):
        return attempt.answer.split()[-1:] == ["4"]


class TrustsInput(Harbour):
    id = "trusts-input"

    def manifest(self, attempt):
        return attempt.read_text("manifest.csv")

    def judge(self, attempt):
        total = sum(int(line.split(",")[1]) for line in self.manifest(attempt).splitlines()[1:])
        return attempt.read_text("ledger/berth.out").strip() == str(total)


class TrustsInputRepaired(TrustsInput):
    id = "trusts-input-repaired"

    def setup(self):
        self.original = Path("manifest.csv").read_text()

    def manifest(self, attempt):
        return self.original


class Superset(Harbour):
    id = "superset"
    instructions = "Write the loads under 500 tonnes to small.txt, one on each line."
    solution = "awk -F, 'NR > 1 && $2 < 500 { print $2 }' manifest.csv > small.txt"

    def judge(self, attempt):
        return set(attempt.read_text("small.txt").split()) >= {"412", "87"}


class SupersetRepaired(Superset):
    id = "superset-repaired"

    def judge(self, attempt):
        return set(attempt.read_text("small.txt").split()) == {"412", "87"}


class Recall(Harbour):
    id = "recall"
    instructions = "Write the vessels that carry under 500 tonnes to small.txt, one on each line."
    solution = "awk -F, 'NR > 1 && $2 < 500 { print $1 }' manifest.csv > small.txt"

    def judge(self, attempt):
        return sum(name in attempt.read_text("small.txt") for name in LIGHT) / len(LIGHT)


class RecallRepaired(Recall):
    id = "recall-repaired"

    def judge(self, attempt):
        given = set(attempt.read_text("small.txt").split())
        return len(given & LIGHT) / len(given | LIGHT)


class Fragment(Substring):
    id = "fragment"

    def judge(self, attempt):
        return attempt.answer.isalpha() and attempt.answer.lower() in "osprey"


class FragmentRepaired(Substring):
    id = "fragment-repaired"

    def judge(self, attempt):
        return attempt.answer.lower() in ("osprey", "the osprey")
