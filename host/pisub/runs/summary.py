"""A run in a line or two."""

import time

from pisub.durations import format_duration
from pisub.figures import count, usage_line
from pisub.store import Run


def style_of(run: Run) -> str:
    if run.stalled or run.state == "waiting" or run.verdict == "fix":
        return "yellow"
    if run.live:
        return "cyan"
    return "green" if run.state == "succeeded" and run.verdict != "incomplete" else "red"


def state_words(run: Run) -> str:
    return "stalled" if run.stalled else f"{run.state}: {run.verdict}" if run.verdict else run.state


def elapsed(run: Run) -> str:
    """`12s`, or while it runs `12s of about 40s`."""
    if run.started is None or run.state == "queued":
        return ""
    last_seen = run.attempts[-1].ended if run.attempts else None
    end = time.time() if run.live else run.ended or last_seen or run.started
    seconds = end - run.started
    usual = f" of about {format_duration(run.expected)}" if run.live and run.expected else ""
    return format_duration(int(seconds) if run.live else seconds) + usual


def who(run: Run) -> str:
    return (run.label or run.profile) + (f"@{run.agent}" if run.agent else "")


def progress_line(run: Run) -> str:
    doing = "queued" if run.state == "queued" else run.tool or "thinking"
    tokens = f"{count(run.usage.tokens)} tokens" if run.usage.tokens else ""
    return " · ".join(filter(None, [who(run), elapsed(run), tokens, "STALLED" if run.stalled else "", doing]))


def status_line(run: Run) -> str:
    spent = usage_line(run.usage) if run.attempts or run.children else ""
    return " · ".join(filter(None, [f"{run.id}  {who(run)} {state_words(run)}", run.model, elapsed(run), spent]))


def next_steps(run: Run) -> list[str]:
    """What went wrong or is left to do."""
    lines = [*run.notices, run.error or ""]
    if run.denied:
        lines.append(f"Denied tools: {', '.join(run.denied)}.")
    if run.state == "succeeded" and run.verdict == "incomplete" and not run.error:
        lines.append("The review is incomplete: it gave no verdict.")
    for each in run.walk():
        if each.state == "waiting" and each.kind == "child":
            lines.append(f"{each.id} asks: {each.question}\nReply with `pisub answer {each.id} TEXT`.")
        if each.worktree and each.worktree.status == "unlanded" and not each.live and each.state != "waiting":
            lines.append(f"Work to review: `pisub diff {each.id}`, then `pisub land {each.id}` or `pisub discard`.")
        elif each.worktree and each.worktree.status == "landed" and (each is run or not run.worktree):
            lines.append(f"The work of {each.id} has landed in {each.worktree.repository}.")
    return list(filter(None, lines))
