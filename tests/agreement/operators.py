"""Mechanical edits of one line or block of a config. None of them knows what a setting means."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from tests.agreement.mutants import PLACEHOLDER

Span = tuple[int, int]

_YAML_LINE = re.compile(r" *(?:- )?(?:(?P<key>[\w./-]+):(?: |$))?(?P<value>.*)")
_PYTHON_LITERAL = re.compile(r'"[^"]*"|(?<![\w.])\d+\b|\bTrue\b')
_PYTHON_NAME = re.compile(r"[A-Za-z_]\w*")
# A mutant's id tells whose profile it is. An image outside localhost/ could be a stranger's.
_PROTECTED = re.compile(f"{PLACEHOLDER}|localhost/")


@dataclass(frozen=True)
class Target:
    """The line to edit, among the lines of its section."""

    lines: tuple[str, ...]
    index: int
    is_python: bool

    @property
    def line(self) -> str:
        return self.lines[self.index]

    @property
    def block_end(self) -> int:
        """The index after the lines that are nested under this one."""
        end = self.index + 1
        while end < len(self.lines) and indentation(self.lines[end]) > indentation(self.line):
            end += 1
        return end

    def keys(self) -> list[Span]:
        """Where a YAML key is, or Python's names and the keys of its dictionaries."""
        if not self.is_python:
            return self._yaml_span("key")
        code = _PYTHON_LITERAL.sub(lambda literal: " " * len(literal[0]), self.line)
        names = [name.span() for name in _PYTHON_NAME.finditer(code)]
        return names + [span for span in self._literals() if span not in self.values()]

    def values(self) -> list[Span]:
        if not self.is_python:
            return self._yaml_span("value")
        return [span for span in self._literals() if not self.line.startswith(":", span[1])]

    def replaced(self, *new: str, end: int | None = None) -> tuple[str, ...]:
        """Return the section with `new` in place of the line, or of the lines up to `end`."""
        return (*self.lines[: self.index], *new, *self.lines[end or self.index + 1 :])

    def with_text(self, span: Span, text: str) -> tuple[str, ...]:
        return self.replaced(self.line[: span[0]] + text + self.line[span[1] :])

    def _literals(self) -> list[Span]:
        return [literal.span() for literal in _PYTHON_LITERAL.finditer(self.line)]

    def _yaml_span(self, part: str) -> list[Span]:
        match = _YAML_LINE.fullmatch(self.line)
        return [match.span(part)] if match and match[part] else []


Operator = Callable[[Target, Random], tuple[str, ...]]
"""Returns the section's new lines, which are the old ones where the edit does not apply."""


def indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def misspell_key(target: Target, random: Random) -> tuple[str, ...]:
    return _misspell(target, target.keys(), random)


def misspell_value(target: Target, random: Random) -> tuple[str, ...]:
    return _misspell(target, target.values(), random)


def _misspell(target: Target, spans: list[Span], random: Random) -> tuple[str, ...]:
    """Drop or double a character, change its case, or swap it with the next."""
    line = target.line
    protected = {at for match in _PROTECTED.finditer(line) for at in range(*match.span())}
    places = [at for span in spans for at in range(*span) if re.match(r"[\w./-]", line[at])]
    places = [at for at in places if at not in protected]
    if not places:
        return target.lines
    at = random.choice(places)
    edits = [((at, at + 1), text) for text in ("", line[at] * 2, line[at].swapcase())]
    if at + 1 in places:
        edits.append(((at, at + 2), line[at + 1] + line[at]))
    return target.with_text(*random.choice(edits))


def reindent(target: Target, random: Random) -> tuple[str, ...]:
    """Move the line in or out by one level, with or without what is nested under it."""
    shift = random.choice((-1, 1)) * (4 if target.is_python else 2)
    end = random.choice((target.index + 1, target.block_end))
    block = target.lines[target.index : end]
    moved = [" " * (indentation(line) + shift) + line.lstrip() for line in block]
    return target.replaced(*moved, end=end)


def drop(target: Target, random: Random) -> tuple[str, ...]:
    """Remove the line, with or without what is nested under it."""
    return target.replaced(end=random.choice((target.index + 1, target.block_end)))


def change_type(target: Target, random: Random) -> tuple[str, ...]:
    """Give a value another type, or take the dash from a list's item."""
    choices = []
    if target.line.lstrip().startswith("- "):
        choices.append(target.replaced(target.line.replace("- ", "  ", 1)))
    constants = ("True", "None", "3") if target.is_python else ("true", "null", "3")
    for start, end in target.values():
        value = target.line[start:end]
        requoted = value.strip('"') if value.startswith('"') else f'"{value}"'
        texts = [f"[{value}]", *constants]
        if re.fullmatch(r'"?([\d.]+|[Tt]rue|\[.*\])"?', value):
            texts.append(requoted)
        choices += [target.with_text((start, end), text) for text in texts]
    return random.choice(choices) if choices else target.lines


def tidy(target: Target, random: Random) -> tuple[str, ...]:
    """Make an edit that is meant to be harmless: a comment, a blank line, quotes or order."""
    line = target.line
    choices = [
        target.replaced(f"{line}  # checked in March"),
        target.replaced(" " * indentation(line) + "# Ask the platform team first.", line),
        target.replaced("", line),
    ]
    for start, end in target.values():
        if re.fullmatch(r'"[^"]*"|(?!true$)[A-Za-z/].*', line[start:end]):
            text = line[start:end].strip('"')
            choices.append(target.with_text((start, end), f"'{text}'"))
    following = Target(target.lines, target.block_end, target.is_python)
    if _are_sibling_keys(target, following):
        first = target.lines[target.index : following.index]
        second = target.lines[following.index : following.block_end]
        choices.append(target.replaced(*second, *first, end=following.block_end))
    return random.choice(choices)


def _are_sibling_keys(first: Target, second: Target) -> bool:
    if first.is_python or second.index == len(second.lines):
        return False
    is_item = any(each.line.lstrip().startswith("- ") for each in (first, second))
    return indentation(first.line) == indentation(second.line) and not is_item


OPERATORS: dict[str, Operator] = {
    "key typo": misspell_key,
    "value typo": misspell_value,
    "indentation": reindent,
    "dropped line": drop,
    "wrong type": change_type,
    "harmless edit": tidy,
}
