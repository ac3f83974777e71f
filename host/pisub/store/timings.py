"""How long runs have taken, in a database of its own, to say how long the next one should."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import apsw

from pisub import files
from pisub.places import state_dir

KEPT = 1000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS samples (id INTEGER PRIMARY KEY, profile TEXT, agent TEXT, seconds REAL);
CREATE INDEX IF NOT EXISTS by_kind ON samples (profile, agent)
"""


def record_duration(profile: str, agent: str, seconds: float) -> None:
    with _transaction() as database:
        database.execute("INSERT INTO samples VALUES (NULL, ?, ?, ?)", (profile, agent, seconds))
        database.execute(
            "DELETE FROM samples WHERE id IN"
            " (SELECT id FROM samples WHERE profile = ? AND agent = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (profile, agent, KEPT),
        )


def durations(profile: str, agent: str) -> list[float]:
    """The latest samples, shortest first."""
    with _transaction() as database:
        query = "SELECT seconds FROM samples WHERE profile = ? AND agent = ? ORDER BY seconds"
        return [seconds for (seconds,) in database.execute(query, (profile, agent))]


def expected_duration(profile: str, agent: str) -> float | None:
    """The median, once there are three samples."""
    with suppress(apsw.Error, OSError):  # an estimate is not worth failing a run for
        if len(samples := durations(profile, agent)) >= 3:
            return samples[len(samples) // 2]
    return None


@contextmanager
def _transaction() -> Iterator[apsw.Connection]:
    path = files.make_private_dir(state_dir()) / "timings.db"
    if not path.exists():  # opening it otherwise would drop the locks that another thread holds on it
        os.close(files.open_private(path, os.O_RDONLY))
    with closing(apsw.Connection(str(path))) as database:
        database.set_busy_timeout(30_000)
        database.execute("BEGIN IMMEDIATE;" + _SCHEMA)
        yield database
        database.execute("COMMIT")
