import json
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from pisub.agents import About, PisubError, Reply, Text, Usage
from pisub_opencode import Opencode
from pisub_opencode.database import SessionTables
from pisub_opencode.records import Tokens, decode
from pisub_opencode.tree import SessionTree

SAMPLE = Path(__file__).parents[1] / "samples/opencode/home/.local/share/opencode/opencode.db"
PLAIN = "ses_d29864b2dffe2LOtrQtD3v2ADx"


@pytest.fixture
def store(tmp_path):
    path = Path(shutil.copy(SAMPLE, tmp_path))
    path.chmod(0o600)
    with closing(apsw.Connection(str(path))) as db:
        db.pragma("journal_mode", "wal")
    return path


def look(path, session=PLAIN):
    with closing(SessionTables(path)) as tables:
        return tables.stamps(), list(tables.read(session))


def add_part(db, number, data):
    db.execute(
        "INSERT INTO part SELECT ?, id, session_id, 0, 0, ? FROM message WHERE session_id = ? ORDER BY id LIMIT 1",
        (f"prt_z{number}", data, PLAIN),
    )


def test_reading_leaves_the_store_as_it_was_and_cannot_reach_a_login(store):
    before = store.read_bytes()
    stamps, _ = look(store)
    assert len(stamps) == 7
    assert "neverindexoc" not in str([look(store, session) for session in stamps])
    assert (list(store.parent.iterdir()), store.read_bytes()) == ([store], before)
    with closing(SessionTables(store)) as tables, pytest.raises(apsw.AuthError):
        tables._db.execute("SELECT * FROM credential")


@pytest.mark.parametrize(
    "change", ["UPDATE event_sequence SET seq = seq + 1 WHERE aggregate_id = ?", "SELECT ?"], ids=["sequence", "rows"]
)
def test_a_row_that_is_only_in_the_wal_is_read_and_changes_its_own_stamp(store, change):
    with closing(apsw.Connection(str(store))) as db:
        if "event_sequence" not in change:
            db.execute("DROP TABLE event_sequence")
        before, _ = look(store)
        add_part(db, 1, '{"type": "text", "text": "fresh"}')
        db.execute(change, (PLAIN,)).fetchall()
        after, items = look(store)
    assert [session for session in after if after[session] != before[session]] == [PLAIN]
    assert items[1].fields[-1] == "fresh"


def test_injected_and_damaged_parts_are_left_out_and_half_a_character_is_replaced(store):
    parts = [
        '{"type": "text", "text": "injected", "synthetic": true}',
        '{"type": "text", "text": "withheld", "ignored": true}',
        '{"type": "text", "te',
        r'{"type": "text", "text": "cut \ud83d, kept \\ud83d"}',
    ]
    with closing(apsw.Connection(str(store))) as db:
        for number, part in enumerate(parts):
            add_part(db, number, part)
    _, damaged, text, *_ = look(store)[1]
    assert "truncated" in damaged.why
    assert text.fields[1:] == ("cut \ufffd, kept \\ud83d",)


def test_a_damaged_store_is_an_error_and_not_a_missing_session(tmp_path):
    (tmp_path / "opencode.db").write_text("This is no database. " * 99)
    with pytest.raises(PisubError, match="Cannot read opencode's sessions"):
        Opencode().locate(PLAIN, {"OPENCODE_DB": str(tmp_path / "opencode.db")})


def test_the_old_tree_gives_every_step_and_leaves_out_what_moved_to_the_database(store):
    step = {"type": "step-finish", "tokens": {"input": 5, "output": 2, "cache": {"read": 1, "write": 0}}, "cost": 0.5}
    files = {
        f"session/p/{PLAIN}": {},
        "session/p/ses_old": {"directory": "/old", "title": "New session - 2025", "time": {"created": 1000}},
        "message/ses_old/msg_1": {"role": "user", "time": {"created": 2000}},
        "message/ses_old/msg_2": {"role": "assistant", "time": {"created": 3000}, "modelID": "m", **step},
        "part/msg_1/prt_1": {"type": "text", "text": "Hello."},
        "part/msg_2/prt_1": step,
        "part/msg_2/prt_2": step,
    }
    for name, content in files.items():
        path = store.parent / f"storage/{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    tree = SessionTree(store.parent / "storage")
    assert list(tree.stamps()) == ["ses_old"]
    reply = Reply(None, "m", Usage(5, 1, 0, 2, 0.5), 3)
    assert list(tree.read("ses_old")) == [About(id="ses_old", cwd="/old"), Text("user", ("Hello.",), 2), reply, reply]


@pytest.mark.parametrize(
    ("tokens", "usage"),
    [
        ({"input": 5, "output": 4, "reasoning": 3, "total": 12}, Usage(5, 0, 0, 7)),
        ({"input": 5, "output": 4, "reasoning": 3, "total": 9}, Usage(5, 0, 0, 4)),
        ({"input": 5, "output": 4, "reasoning": 30}, Usage(5, 0, 0, 34)),
        ({"input": 0, "output": 0}, Usage()),
    ],
)
def test_reasoning_counts_once_and_a_zero_for_unknown_is_not_zero(tokens, usage):
    assert decode(json.dumps(tokens).encode(), Tokens).usage(0) == usage
