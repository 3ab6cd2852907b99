"""Text from pods, profiles and notebooks stays text, whatever shows it."""

import re

SIGNATURE = "Written by gpu-conformance"
"""Each report carries it, so that the next run knows which files it may replace."""

_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
_UNPRINTABLE = re.compile(f"{_ESCAPES}|{_CONTROLS}")
# GitHub Actions and Azure Pipelines obey ::error::, ##[error] and ##vso[...] in a job's log.
_CI_COMMAND = re.compile(r"^([^\S\n]*:)(?=:[A-Za-z].*::)|(#)(?=#(?:vso)?\[)", re.MULTILINE)


def plain(text: str) -> str:
    """Without what drives a terminal, turns the direction of writing, or is not allowed in XML."""
    return text if text.replace("\n", "").isprintable() else _UNPRINTABLE.sub("", text)


def printable(given: str) -> str:
    """Text from pods and profiles must drive neither the terminal nor a CI runner."""
    return _CI_COMMAND.sub(r"\1\2 ", plain(given))


def line(text: str, most: int | None = None) -> str:
    """On one line, of at most so many characters."""
    text = plain(text).replace("\n", " ").replace("\t", " ")
    return text if most is None or len(text) <= most else f"{text[: most - 3]}..."


def clipped(text: str, most: int) -> str:
    """Both ends of a long text, since a log's error is at either."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[{len(text) - 2 * half:,} characters left out]\n{text[-half:]}"
