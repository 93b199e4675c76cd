"""Chalk's own plugins, held to the suites that it ships for everyone's."""

import pytest

from chalk.testing.backends import BackendContract
from chalk.testing.tool_packs import ToolPackContract

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


class TestBackends(BackendContract):
    @pytest.fixture
    def room(self, classroom):
        return classroom


class TestBuiltInTools(ToolPackContract):
    pack = "builtin"
    prepare = f"echo {PIXEL} | base64 -d > pixel.png"
    examples = {
        "bash": {"command": "true"},
        "write_file": {"file_path": "notes/a.txt", "content": "one\n"},
        "replace_in_file": {"file_path": "notes/a.txt", "old": "one", "new": "two"},
        "view_lines_in_file": {"file_path": "notes/a.txt", "from_line": 1, "to_line": 1},
        "view_image_file": {"file_path": "pixel.png"},
    }

    @pytest.fixture
    def room(self, local):
        return local
