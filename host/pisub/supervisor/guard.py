"""Runs only after a supervisor was killed, and ends all that it had started, so that nothing spends unwatched."""

import os

from pisub.runs.processes import end_marked, remove_private_files
from pisub.store import RunFolder, open_ids

if __name__ == "__main__":
    mark = os.environ["GUARD_MARK"]
    if guard := os.environ["GUARD_PID"]:
        end_marked(mark, None, int(guard))
    end_marked(mark, None)
    for folder in map(RunFolder, open_ids()):
        if folder.exists() and folder.last_mark() == mark:
            with folder.unsupervised() as orphaned:
                if orphaned:
                    remove_private_files(folder)
