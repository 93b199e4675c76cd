"""The CLI on a real terminal."""

import contextlib
import fcntl
import os
import select
import termios

PATIENCE_S = 60


class Terminal:
    def __init__(self):
        self.master, self.slave = os.openpty()
        self.resize(24, 80)
        self.modes_before = termios.tcgetattr(self.slave)
        self.unread = ""

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """All that appears up to `text`."""
        while text not in self.unread:
            assert select.select([self.master], [], [], PATIENCE_S)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        before, _, self.unread = self.unread.partition(text)
        return before

    def is_as_it_was(self):
        return termios.tcgetattr(self.slave) == self.modes_before


@contextlib.contextmanager
def on_a_terminal(project, *words):
    terminal = Terminal()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.slave)
    take_it = {"start_new_session": True, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    try:
        with project.start(*words, **ends, **take_it) as process:
            yield terminal, process
    finally:
        os.close(terminal.master)
        os.close(terminal.slave)
