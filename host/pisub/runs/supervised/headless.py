"""A child that runs with no terminal, and writes to files."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pisub import files


def spawn(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: int, stdout: Path, stderr: Path
) -> subprocess.Popen[bytes]:
    """Output goes to files, because some CLIs drop what a full pipe has not taken when they exit."""
    with ExitStack() as stack:
        descriptors = {path: files.open_private(path) for path in (stdout, stderr)[: 1 + (stderr != stdout)]}
        for descriptor in descriptors.values():
            stack.callback(os.close, descriptor)
        out, err = descriptors[stdout], descriptors[stderr]
        return subprocess.Popen(argv, cwd=cwd, env=env, stdin=stdin, stdout=out, stderr=err, start_new_session=True)


class Input:
    """A child's standard input: a file if the prompt is all that it will get, else a pipe that stays open."""

    def __init__(self, prompt: bytes, scratch: Path, *, keep_open: bool) -> None:
        self._pipe: int | None = None
        self.unsent = bytearray()
        if keep_open:
            self.childs_end, self._pipe = os.pipe()
            os.set_blocking(self._pipe, False)
            self.write(prompt)
        else:
            (scratch / "stdin").write_bytes(prompt)
            self.childs_end = os.open(scratch / "stdin", os.O_RDONLY)

    @property
    def is_open(self) -> bool:
        return self._pipe is not None

    def write(self, data: bytes = b"") -> None:
        """Sends what the pipe takes now. Call it again while anything is `unsent`."""
        self.unsent += data
        try:
            while self.unsent and self._pipe is not None:
                del self.unsent[: os.write(self._pipe, self.unsent[: 1 << 16])]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.close()

    def close(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
        self._pipe, self.unsent = None, bytearray()
