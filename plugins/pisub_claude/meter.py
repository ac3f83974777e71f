"""Counts one attempt's own usage. The CLI's totals will not do: they run on from a resume or a fork's parent."""

from collections.abc import Iterable

from msgspec import structs

from pisub.agents import Usage
from pisub_claude.wire import Message, ModelUsage, Tokens

_NOTHING = Usage(0, 0, 0, 0, 0.0)


class Meter:
    def __init__(self) -> None:
        self._settled = _NOTHING
        self._replies: dict[str, Usage] = {}
        """The replies of the turn that is under way, by message id."""
        self._newest = ""

    @property
    def usage(self) -> Usage:
        if not self._replies:
            return self._settled
        whole = all(reply.complete for reply in self._replies.values())
        # The CLI prices a turn only at its end.
        return structs.replace(Usage.total([self._settled, *self._replies.values()]), cost_usd=None, complete=whole)

    def begin(self, message: Message) -> bool:
        """Notes a reply, whose output is not final yet. False if it is known already."""
        if message.id in self._replies:
            return False
        self._newest = message.id
        self._replies[message.id] = _updated(_NOTHING, message.usage, complete=False)
        return True

    def end(self, tokens: Tokens) -> None:
        """The final counts of the newest reply. Those that are left out stand."""
        if begun := self._replies.get(self._newest):
            self._replies[self._newest] = _updated(begun, tokens, complete=True)

    def settle(self, models: Iterable[ModelUsage]) -> None:
        """Replaces the turn's replies with the CLI's own account, which has compaction and side requests too."""
        parts = [self._settled, *map(_usage, models)]
        total = Usage.total(parts)
        priced = all(part.cost_usd is not None for part in parts)
        self._settled = structs.replace(total, cost_usd=total.cost_usd if priced else None, complete=True)
        self._replies.clear()


def _updated(usage: Usage, tokens: Tokens, *, complete: bool) -> Usage:
    return Usage(
        tokens.input_tokens or usage.input,
        tokens.cache_read_input_tokens or usage.cache_read,
        tokens.cache_creation_input_tokens or usage.cache_write,
        tokens.output_tokens or usage.output,
        complete=complete,
    )


def _usage(model: ModelUsage) -> Usage:
    # For a model that it does not know, the CLI guesses with another's prices.
    cost = None if model.cost_basis == "unknown" else model.cost
    cached = model.cache_read_input_tokens, model.cache_creation_input_tokens
    return Usage(model.input_tokens, *cached, model.output_tokens, cost)
