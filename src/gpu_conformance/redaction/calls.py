"""Find the secrets that Python code wraps in a call, as `secret = bytes.fromhex("...")` does.

The text is scanned and not parsed, since it may be a template or a part of a file.
"""

import re
from collections.abc import Iterator

from gpu_conformance.redaction import names

_ASSIGNED = re.compile(
    r"""(?<![\w.])([\w.]++)(?:["']\]? *=|["'] *:| *=) *(?=[A-Za-z_][\w.]*+[(\[]|\()"""
)
_TOKEN = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\\n])*+)\1|#.*|[][(){},\n]""")
# What stands before a text that says where to look, and before one that is used in its place.
_BEFORE_A_NAME = re.compile(r"([\w\])]\[|\b(get|getenv|get_config|open|Path)\(|\w_?name *=)\s*$")
_BEFORE_A_DEFAULT = re.compile(
    r"(\bor|\belse|default *=|\b(get|getenv|get_config)\([^(),]*,)\s*b?$"
)
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+")
_LONGEST = 8192


def secrets(code: str) -> Iterator[str]:
    for assigned in _ASSIGNED.finditer(code):
        for before, literal in _literals(code[assigned.end() : assigned.end() + _LONGEST]):
            if not names.holds(assigned[1], literal) or _BEFORE_A_NAME.search(before):
                continue
            is_a_word = names.is_plain(literal) or _VARIABLE.fullmatch(literal)
            if _BEFORE_A_DEFAULT.search(before) or not is_a_word:
                yield literal


def _literals(code: str) -> Iterator[tuple[str, str]]:
    """Each text of the expression that the code starts with, and what leads up to it."""
    depth = 0
    for token in _TOKEN.finditer(code):
        if token[1]:
            yield code[max(0, token.start() - 120) : token.start()], token[2]
        elif token[0] in "([{":
            depth += 1
        elif depth == 0:
            return
        elif token[0] in ")]}":
            depth -= 1
