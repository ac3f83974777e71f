"""What a workflow would do, for `--dry-run`."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from pisub.durations import format_duration
from pisub.flows.flow import Loop, Stage, Step
from pisub.flows.placeholders import spelled
from pisub.flows.planning import Planned
from pisub.runs.plan import Plan, Terms
from pisub.runs.preview import Preview, preview_plan


class PlannedStep(Struct, frozen=True, kw_only=True):
    step: str
    label: str | None
    phase: str | None
    stage: int
    """Steps with the same number run side by side."""
    conditions: list[str]
    task: str
    """With the placeholders that are filled in as the workflow runs."""
    child: Preview


class Outline(Struct, frozen=True, kw_only=True):
    workflow: str
    cwd: str
    base: str | None
    terms: Terms
    steps: list[PlannedStep]
    notices: tuple[str, ...]


def outline(planned: Planned) -> Outline:
    plan, flow = planned.plan, planned.flow
    rounds = {id(stage): block.rounds for block in flow.blocks if isinstance(block, Loop) for stage in block.stages}
    steps = [
        _planned(planned, step, stage, number, rounds.get(id(stage)))
        for number, stage in enumerate(flow.stages(), 1)
        for step in stage.steps
    ]
    return Outline(
        workflow=plan.name, cwd=plan.cwd, base=flow.base, terms=plan.terms, steps=steps, notices=plan.notices
    )


def outline_lines(shown: Outline) -> Iterator[str]:
    yield " · ".join([f"{shown.workflow} in {shown.cwd}", *_terms(shown.terms)])
    if shown.base:
        yield f"{{diff}} is every change since {shown.base[:12]}"
    for step in shown.steps:
        child = step.child
        who = f"{child.profile}@{'/'.join(filter(None, [child.agent, child.model]))}"
        beside = [other.step for other in shown.steps if other.stage == step.stage and other is not step]
        facts = [step.label, who, child.effort, child.access, child.fork and f"a fork of {child.fork}"]
        facts += [f"falls back to {route.agent}" for route in child.fallback]
        yield ""
        yield f"{step.step}  " + " · ".join(filter(None, [*facts, *_terms(child.terms)]))
        if when := [*([f"beside {', '.join(beside)}"] if beside else []), *step.conditions]:
            yield f"   {'; '.join(when)}"
        yield from (f"   │ {line}".rstrip() for line in step.task.strip().split("\n"))


def _planned(planned: Planned, step: Step, stage: Stage, number: int, rounds: int | None) -> PlannedStep:
    task, cwd = spelled(step.task), str(Path(planned.plan.cwd, step.folder))
    plan = Plan(name=step.job.profile, task=task, cwd=cwd, access=step.job.access, terms=step.terms, job=step.job)
    conditions = [f"in a loop of at most {rounds} rounds"] if rounds else []
    conditions += [f"if the verdict is {verdict}" for verdict in stage.verdicts]
    conditions += [f"if {step.each} has an item {step.item + 1}"] if step.each else []
    return PlannedStep(
        step=step.key,
        label=step.label,
        phase=stage.phase,
        stage=number,
        conditions=conditions,
        task=task,
        child=preview_plan(plan, planned.config),
    )


def _terms(terms: Terms) -> list[str]:
    facts = [
        terms.worktree and ("a worktree that lands by itself" if terms.land == "auto" else "a worktree"),
        terms.verify and f"verify `{terms.verify}`",
        terms.timeout and f"at most {format_duration(terms.timeout)}",
        terms.max_tokens and f"at most {terms.max_tokens:,} tokens",
        terms.output and f"output to {terms.output}",
    ]
    return [fact for fact in facts if isinstance(fact, str)]
