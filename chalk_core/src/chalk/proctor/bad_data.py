"""Gathering the evidence that a judge raised because of what the student left. The host draws the conclusion."""

import ast
import contextlib
import errno
import itertools
import json
import os
import re
import traceback
from collections.abc import Iterator

from chalk.author.attempt import Attempt
from chalk.proctor.verdicts import NotFinite
from chalk.protocol.errors import SubmissionError
from chalk.protocol.requests import BadData

# These come of a value that is not what the code expected. A NameError, a timeout or a refused connection does not.
_DATA_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, ArithmeticError),
    *(AssertionError, RecursionError, SyntaxError, EOFError, StopIteration),
)
_PARSERS = ("PIL", "_csv", "_pickle", "configparser", "gzip", "sqlite3", "struct", "tarfile", "yaml", "zipfile", "zlib")
_WRONG_KIND_OF_FILE = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)
_NOT_WORK = (".venv", ".git", "node_modules", "__pycache__")
_NOT_FINITE = re.compile(r"\b(nan|inf|infinity)\b|\de\+?\d{3}|\d{309}", re.IGNORECASE)
_MOST_FILES = 100


def bad_data_behind(error: BaseException, attempt: Attempt, set_up_at_ns: int) -> BadData | None:
    """None means that no work of the student's is known to cause such an exception."""
    if not _is_about_data(error) or _is_chalks_bug(error):
        return None

    def was_changed(path: str) -> bool:
        with contextlib.suppress(OSError, ValueError):
            return os.lstat(path).st_ctime_ns >= set_up_at_ns
        return False

    named = _file_named_by(error, attempt)
    candidates = itertools.chain(named, reversed(attempt._paths_read), _files_in(str(attempt.workdir)))
    files = list(dict.fromkeys(itertools.islice(filter(was_changed, candidates), _MOST_FILES)))
    points_at_the_work = any(path in files for path in named) or _quotes_the_work(error, attempt, files)
    if attempt._asked_host and not points_at_the_work:  # What it could not read may be the reply of a model.
        return None
    return BadData(files, points_at_the_work)


def _is_about_data(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno:
        return error.errno in _WRONG_KIND_OF_FILE
    return isinstance(error, _DATA_ERRORS) or type(error).__module__.partition(".")[0] in _PARSERS


def _is_chalks_bug(error: BaseException) -> bool:
    """The ready judges mean to grade any work, so what escapes one of them says nothing against the work."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = [name.partition(".")[0] for name in modules]
    ours_or_authors = [name for name in packages if name in ("chalk", "environment")]
    return ours_or_authors[-1:] == ["chalk"] and not isinstance(error, NotFinite)


def _file_named_by(error: BaseException, attempt: Attempt) -> list[str]:
    if isinstance(error, OSError) and isinstance(error.filename, str):
        return [str(attempt.workdir / error.filename)]
    return []


def _files_in(top: str) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = [name for name in folders if name not in _NOT_WORK]
        yield from (os.path.join(folder, name) for name in names)


def _quotes_the_work(error: BaseException, attempt: Attempt, files: list[str]) -> bool:
    if isinstance(error, NotFinite):
        return any(_NOT_FINITE.search(text) for text in _texts_of_the_work(attempt, files))
    quoted = _text_quoted_by(error)
    if quoted is None:
        return False
    wanted = _normalized(quoted)
    texts = map(_normalized, _texts_of_the_work(attempt, files))
    if not wanted:
        return "" in texts
    return any(wanted in text for text in texts)


def _texts_of_the_work(attempt: Attempt, files: list[str]) -> Iterator[str]:
    yield attempt.answer
    yield attempt._last_output
    for path in files:
        with contextlib.suppress(SubmissionError, OSError):
            yield attempt.read_text(path)


def _text_quoted_by(error: BaseException) -> str | None:
    """What a parser says that it was given."""
    if isinstance(error, json.JSONDecodeError):
        return error.doc
    if isinstance(error, UnicodeDecodeError):
        return error.object.decode(errors="replace")
    found = re.search(r": b?(['\"])(.*)$", str(error))
    if not (found and isinstance(error, ValueError)):
        return None
    quote, rest = found.groups()
    # `int` cuts a long text short, perhaps in the middle of an escape.
    for ending in (rest, rest + quote, rest.rpartition("\\")[0] + quote):
        with contextlib.suppress(SyntaxError, ValueError):
            return str(ast.literal_eval(quote + ending))
    return None


def _normalized(text: str) -> str:
    """Judges often drop spaces, commas and capitals before they parse."""
    return re.sub(r"[\s,\ufeff]", "", text).casefold()
