"""A run as the page shows it. Nothing here depends on the clock, so an unchanged run is never redrawn."""

from msgspec import Struct

from pisub.figures import count, usage_line
from pisub.runs.plan import Plan
from pisub.runs.summary import elapsed, state_words, style_of, who
from pisub.store import Run, RunFolder, Verification, inbox, livemap
from pisub.text import head_and_tail, inert, one_line

_LONGEST_TEXT = 60_000
_MOST_MESSAGES = 20


class Row(Struct, frozen=True, kw_only=True):
    id: str
    who: str
    title: str
    state: str
    tone: str
    live: bool
    asks: bool
    unlanded: bool
    phase: str | None
    detail: str
    """What it asks, is doing, or failed by."""
    created: float
    running_since: float | None
    expected: float | None
    took: str
    tokens: str


class Question(Struct, frozen=True):
    run: str
    turn: int
    who: str
    text: str


class Detail(Struct, frozen=True, kw_only=True):
    row: Row
    turn: int
    task: str
    output: str
    error: str
    notices: list[str]
    questions: list[Question]
    facts: list[tuple[str, str]]
    verification: Verification | None
    steps: list[Row]
    messages: list[tuple[str, str]]
    sessions: list[tuple[str, str]]
    """Each agent and session that it has worked in."""
    map: livemap.LiveMap
    actions: list[str]
    """What its state allows. The policy has its say when one is tried."""


def turn_of(run: Run) -> int:
    """It grows whenever the run goes on, which tells a reply to an earlier state from one to this."""
    return sum(len(each.attempts) for each in run.walk())


def row_of(run: Run) -> Row:
    asking = _asking(run)
    working = [each for each in run.walk() if each.state == "running" and each.kind == "child"]
    doing = ", ".join(who(each) for each in working) if run.children else working and (run.tool or "thinking")
    return Row(
        id=run.id,
        who=inert(who(run)),
        title=run.title,
        state=state_words(run).replace("_", " "),
        tone=style_of(run),
        live=run.live,
        asks=bool(asking),
        unlanded=bool(_unlanded(run)),
        phase=run.phase and inert(run.phase),
        detail=one_line((asking and asking[0].question) or doing or _failure(run), 200),
        created=run.created,
        running_since=run.started if run.state == "running" else None,
        expected=run.expected,
        took="" if run.live else elapsed(run),
        tokens=f"{count(run.usage.tokens)} tokens" if run.usage.tokens else "",
    )


def detail_of(folder: RunFolder) -> Detail:
    run = folder.load()
    check, denied = run.verification, [f"Denied tools: {', '.join(run.denied)}."] if run.denied else []
    return Detail(
        row=row_of(run),
        turn=turn_of(run),
        task=_shown(folder.request(Plan).task),
        output=_shown(run.output).rstrip().removesuffix(f"QUESTION: {run.question}").rstrip(),
        error=_shown(_failure(run)),
        notices=list(map(_shown, [*run.notices, *denied])),
        questions=[Question(each.id, turn_of(each), inert(who(each)), _shown(each.question)) for each in _asking(run)],
        facts=_facts(run),
        verification=check and Verification(_shown(check.command), check.exit_code, _shown(check.output)),
        steps=list(map(row_of, run.children)),
        messages=[(each.receipt, _shown(each.text, 2_000)) for each in inbox.messages(folder)[-_MOST_MESSAGES:]],
        sessions=list(dict.fromkeys((each.agent, each.session_id) for each in run.attempts if each.session_id)),
        map=livemap.read_map(folder),
        actions=_actions(run, run if folder.root is folder else folder.root.load()),
    )


def _actions(run: Run, launch: Run) -> list[str]:
    over = not run.live and run.state != "waiting"
    settles = len(_unlanded(run)) == 1 and not launch.live
    allowed = {
        "send": run.live and run.kind == "child",
        "follow_up": over and run.kind == "child" and run is launch,
        "resume": over and run is launch and (run.state != "succeeded" or run.verdict == "incomplete"),
        "extend": run.live and (run.deadline or launch.deadline),
        "stop": not over,
        "discard": settles,
        "land": settles,
    }
    return [name for name, able in allowed.items() if able]


def _facts(run: Run) -> list[tuple[str, str]]:
    several = run.attempts if len(run.attempts) > 1 else ()
    facts = {
        "Run": run.id,
        "Model": run.model,
        "Access": run.access + (", with a shell" if run.shell else ""),
        "Folder": run.cwd,
        "Worktree": run.worktree and f"{run.worktree.branch}, {run.worktree.status}",
        "Usage": usage_line(run.usage) if run.usage.tokens else None,
        **{f"Attempt {n}": f"{each.reason} on {each.agent}, {each.state}" for n, each in enumerate(several, 1)},
    }
    return [(name, inert(value)) for name, value in facts.items() if value]


def _asking(run: Run) -> list[Run]:
    return [each for each in run.walk() if each.state == "waiting" and each.kind == "child"]


def _unlanded(run: Run) -> list[Run]:
    return [each for each in run.walk() if each.worktree and each.worktree.status == "unlanded"]


def _failure(run: Run) -> str:
    return run.error or ("The review is incomplete: it gave no verdict." if run.verdict == "incomplete" else "")


def _shown(text: str | None, size: int = _LONGEST_TEXT) -> str:
    return inert(head_and_tail(text or "", size))
