"""Detaches, puts a guard above itself, and then serves one launch."""

import gc
import os
import sys

# The subshell gets a line if the supervisor ends in good order, and end-of-file if it is killed. Meanwhile the
# shell itself sits in `wait`, which reaps the orphans that it adopts. What it runs next comes from variables, so
# that killing processes by pisub's name spares the one that cleans up after them.
_GUARD = '(read _) || exec "$GUARD_PYTHON" -P -m "$GUARD_MODULE"'
_PR_SET_CHILD_SUBREAPER = 36


def _adopt_orphans() -> bool:
    if sys.platform == "linux":
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    return False


def _main() -> None:
    os.closerange(3, min(os.sysconf("SC_OPEN_MAX"), 1 << 16))  # a caller's pipe must not stay open for hours
    if os.fork():
        os._exit(0)
    mark, guard = f"PISUB_MARK_{os.urandom(6).hex()}", os.getpid() if _adopt_orphans() else None
    watched, lifeline = os.pipe()
    if os.fork():
        os.dup2(watched, 0)
        os.dup2(2, 1)
        names = {"PYTHON": sys.executable, "MODULE": "pisub.supervisor.guard", "MARK": mark, "PID": str(guard or "")}
        os.execve("/bin/sh", ["guard", "-c", _GUARD], {**os.environ, **{f"GUARD_{k}": v for k, v in names.items()}})
    os.close(watched)
    gc.disable()
    from pisub.supervisor.serve import serve

    gc.freeze()
    gc.enable()
    serve(mark, guard)
    os.write(lifeline, b"\n")
    os._exit(0)


_main()
