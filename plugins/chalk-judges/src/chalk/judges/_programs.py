"""Putting the programs of `_as_student` where the student can read them."""

import shutil
from pathlib import Path

_PACKAGE = "_chalk_judge"


def copy_programs(folder: Path, program: str) -> str:
    """Gives a Python expression for the module `program`. It leaves the import path as it was."""
    folder.chmod(0o755)
    (folder / _PACKAGE).mkdir()
    for source in Path(__file__).with_name("_as_student").glob("*.py"):
        shutil.copyfile(source, folder / _PACKAGE / source.name)
    path = "__import__('sys').path"
    module = f"__import__('{_PACKAGE}.{program}').{program}"
    return f"({path}.append({str(folder)!r}), {module}, {path}.remove({str(folder)!r}))[1]"
