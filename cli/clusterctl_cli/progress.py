"""A progress line on stderr, for work that turns out to take a while."""

import os
import sys
import threading

_DELAY_SECONDS = 0.6
_FRAME_SECONDS = 0.15
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_WIDTH = 24


class ProgressBar:
    """Shows the latest report. A thread draws it, so that reporting costs a planner nothing."""

    def __init__(self) -> None:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._latest = ("", 0, 0)
        self._drawn = False
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        if sys.stderr.isatty() and not plain:
            threading.Thread(target=self._animate, daemon=True).start()

    def __call__(self, task: str, done: int, total: int) -> None:
        self._latest = (task, done, total)

    def _animate(self) -> None:
        frame = 0
        while not self._stopped.wait(_FRAME_SECONDS if frame else _DELAY_SECONDS):
            frame += 1
            with self._lock:
                task, done, total = self._latest
                if task and not self._stopped.is_set():
                    filled = _WIDTH * min(done, total) // total if total else 0
                    bar = f" {'█' * filled:░<{_WIDTH}} {done:,}/{total:,}" if total else ""
                    self._write(f"{_SPINNER[frame % len(_SPINNER)]} {task}{bar}")

    def _write(self, line: str) -> None:
        sys.stderr.write(f"\r\x1b[K{line}")
        sys.stderr.flush()
        self._drawn = bool(line)

    def clear(self) -> None:
        """Make way for a message."""
        with self._lock:
            self._latest = ("working", 0, 0)
            if self._drawn:
                self._write("")

    def stop(self) -> None:
        self._stopped.set()
        self.clear()
