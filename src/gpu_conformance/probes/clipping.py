"""Shorten long text to its head and its tail.

The line that a cut falls in is dropped whole: it may hold half of a secret, which would no longer
be recognised and hidden.
"""

from dataclasses import dataclass
from typing import Any, Self

END_LENGTH = 2**15
"""How many characters `clip` keeps at each end."""
OMITTED = "[...]"

_LONGEST_CUT_LINE = 4096


@dataclass
class CutLine:
    """Drops one side of a line that was cut, from text that may come in several pieces."""

    remaining: int = 0
    """How much more to drop, if no line end comes first."""

    @classmethod
    def at_cut(cls) -> Self:
        return cls(_LONGEST_CUT_LINE)

    @property
    def is_dropped(self) -> bool:
        return not self.remaining

    def drop_rest(self, text: str) -> str:
        """Return the next piece after the cut, without its part of the line."""
        if (end := text.find("\n", 0, self.remaining)) >= 0:
            self.remaining = 0
            return text[end:]
        kept = text[self.remaining :]
        self.remaining -= len(text) - len(kept)
        return kept

    def drop_start(self, text: str) -> str:
        """Return the next piece before the cut, going backwards, without its part of the line."""
        return self.drop_rest(text[::-1])[::-1] if self.remaining else text


def clip(text: str) -> str:
    """Return `text`, without its middle if it is long."""
    if len(text) <= 3 * END_LENGTH:
        return text
    head = CutLine.at_cut().drop_start(text[:END_LENGTH])
    tail = CutLine.at_cut().drop_rest(text[-END_LENGTH:])
    return f"{head}{OMITTED}{tail}"


def clip_error(error: dict[str, Any]) -> dict[str, Any]:
    """Return a kernel's error output or reply, with its message and its traceback clipped."""
    clipped = {
        key: clip(value) if isinstance(value, str) else value for key, value in error.items()
    }
    traceback = "\n".join(error.get("traceback") or ())
    if (short := clip(traceback)) != traceback:
        clipped["traceback"] = [short]
    return clipped
