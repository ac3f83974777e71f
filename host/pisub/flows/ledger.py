"""Keeps account of a running workflow, and decides whether it goes on and how it ends. It touches no file."""

from pisub.flows.flow import Stage
from pisub.flows.results import Result, combined, overall, tally, without_verdict
from pisub.runs.supervised.tally import Outcome
from pisub.store import State, Verdict, Verification

_NAMED = 3


class Ledger:
    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        """What each placeholder stands for now."""
        self.output: str | None = None
        self.stopped = ""
        """Why no further step runs."""
        self.stale = False
        """The reviewers were shown a diff from before a resume, and somebody else has changed the files since."""
        self._results: list[Result] = []
        self._reviews: list[Result] = []
        """Those that the verdict rests on."""
        self._outdated = False
        """The next review replaces the earlier ones, since what they saw has changed."""
        self._is_json = False

    @property
    def verdict(self) -> Verdict | None:
        return overall(review.verdict for review in self._reviews)

    def begin_review(self) -> None:
        self._outdated = True

    def record(self, stage: Stage, results: list[Result]) -> None:
        self._results += results
        self.conclude(combined(results), stage.name)
        self._is_json = all(result.step.job.schema for result in results)
        for name in {step.name for step in stage.steps if step.name}:
            self.values[f"outputs.{name}"] = combined([result for result in results if result.step.name == name])
        if reviews := [result for result in results if result.verdict]:
            # No later review makes up for one that is missing.
            kept = [each for each in self._reviews if not self._outdated or each.verdict == "incomplete"]
            self._reviews, self._outdated = kept + reviews, False
        if any(result.step.writes_in_place for result in results):
            self._outdated, self.stale = True, False
        failed = [result for result in results if not result.succeeded and result.run.state != "waiting"]
        if any(result.run.state == "waiting" for result in results):
            self.stopped = "a decision is yours to make"
        elif failed and not (stage.keep_going and (len(failed) < len(results) or len(stage.steps) == 1)):
            self.stopped = "a step did not succeed"

    def conclude(self, output: str, name: str | None) -> None:
        self.output = self.values["previous"] = output
        self._is_json = False
        if name:
            self.values[f"outputs.{name}"] = output

    def nothing_to_review(self) -> None:
        self.stopped = "there is nothing to review"
        said = "Nothing to review: no file has changed. For work that is committed, give --base REF."
        self.conclude("\n\n".join(filter(None, [self.output and without_verdict(self.output), said])), None)

    def judge(self, reviewed: bool, check: Verification | None, last: bool) -> str:
        """Why a loop stops here, if it does."""
        if reviewed and self.verdict == "incomplete":
            return "the review is incomplete"
        gates = {"the review": self.verdict == "pass"} if reviewed else {}
        gates |= {"the check": not check.exit_code} if check else {}
        if gates and all(gates.values()):
            return f"{' and '.join(gates)} passed"
        open_gates = " and ".join(name for name, passed in gates.items() if not passed)
        return "" if not last else f"no round is left, and {open_gates} did not pass" if gates else "no round is left"

    def outcome(self, run_id: str) -> Outcome:
        if asking := [result.run for result in self._results if result.run.state == "waiting"]:
            return Outcome("waiting", self.output, question="\n\n".join(run.question or "" for run in asking))
        troubled = [result for result in self._results if result.trouble]
        # The steps that were stopped because of another come after it.
        troubled.sort(key=lambda result: result.run.state == "stopped")
        states = {result.run.state for result in troubled} - {"succeeded"}
        state: State = "succeeded" if not states else "limited" if states == {"limited"} else "failed"
        error = None
        if troubled:
            named = [f"{result.who} ({result.run.id}): {result.trouble}" for result in troubled[:_NAMED]]
            named += [f"{len(troubled) - _NAMED} more did not succeed."] if len(troubled) > _NAMED else []
            error = " ".join([*named, f"`pisub resume {run_id}` runs again what did not succeed."])
        elif self.stale and self.verdict == "pass":
            error = "The files have changed since this review began. Launch it again."
        verdict = "incomplete" if error and self.verdict == "pass" else self.verdict
        return Outcome(state, self._closing(verdict), error, verdict=verdict, structured=self._is_json)

    def _closing(self, verdict: Verdict | None) -> str | None:
        """The last output, and after it what only the host can say. Structured output stays as it is."""
        saved = [f"- {result.file}" for result in self._results if result.file]
        if self._is_json or self.output is None or not (saved or verdict):
            return self.output
        parts = [without_verdict(self.output), saved and "\n".join(["Files:", *saved])]
        if verdict:
            since = " Files were changed after that." if self._outdated and self._results[-1].step.writes else ""
            parts.append(f"Reviewers: {tally(self._reviews)}.{since}\nVERDICT: {verdict}")
        return "\n\n".join(part for part in parts if isinstance(part, str) and part)
