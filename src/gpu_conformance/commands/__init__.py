"""The commands other than `run`. Of them, `plan` and `lint` need no cluster, Helm or network."""

import json

from gpu_conformance import redaction
from gpu_conformance.errors import ConformanceError


def json_text(document: object) -> str:
    return redaction.text(json.dumps(document, indent=2))


def printable(text: str) -> str:
    r"""One line that holds no secret and cannot steer a terminal, from a config author's text.

    >>> print(printable("red\x1b[31m"))
    red\x1b[31m
    """
    text = redaction.text(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def explained(error: ConformanceError, subject: str = "") -> list[str]:
    """The lines that tell of an error: what went wrong, what backs it, and each fix."""
    lines = [printable(f"ERROR: {subject}{error}"), *redaction.data(error.details)]
    for finding in error.findings:
        evidence = "" if finding.evidence in str(error) else f" {finding.evidence}"
        lines += [printable(f"  [{finding.id}]{evidence}"), printable(f"  Fix: {finding.fix}")]
    return lines
