"""Token counts as Codex writes them, in its events and its journals alike."""

from msgspec import Struct

from pisub.agents import Usage


class Tokens(Struct, gc=False, frozen=True):
    input_tokens: int = 0
    """It includes the cached ones."""
    cached_input_tokens: int = 0
    cache_write_input_tokens: int = 0
    output_tokens: int = 0

    def usage(self) -> Usage:
        read, written = max(self.cached_input_tokens, 0), max(self.cache_write_input_tokens, 0)
        return Usage(max(self.input_tokens - read - written, 0), read, written, self.output_tokens)
