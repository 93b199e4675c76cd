"""What a program or another plugin needs to compare batches and scan them. None of it starts a sandbox."""

from chalk_analysis.comparing import Comparison, PairedTask, Side, compare
from chalk_analysis.scanning import Hit, scan

__all__ = ["Comparison", "Hit", "PairedTask", "Side", "compare", "scan"]
