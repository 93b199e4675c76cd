"""What another plugin needs to show a student's changes. None of it starts a sandbox."""

from chalk_work.changes import Changes
from chalk_work.leaving_out import shown
from chalk_work.patches import Bounds, FilePatch, Patch, make_patch
from chalk_work.runs import KeptRun

__all__ = ["Bounds", "Changes", "FilePatch", "KeptRun", "Patch", "make_patch", "shown"]
