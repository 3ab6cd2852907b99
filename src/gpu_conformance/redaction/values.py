"""Find the secrets in one value: a variable's, a setting's or a string literal's."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from gpu_conformance.redaction import names, patterns, shapes

_URL = re.compile(r"(?<![\w+.:-])[a-z][\w+.:-]{0,40}://(?:[^\s/]*@)?[^\s/?#;]*(?P<rest>\S*)")
# One field of a connection string, of a query or of a command line.
_FIELD = re.compile(
    r"""(?<![^\s;&?,#])(?P<name>[A-Za-z_-][\w.-]{0,63})=(?!=)
    (?P<value>\{[^{}]*\}|"[^"]*"|'[^']*'|[^;&\n]*?(?=[;&\n]|[\s,][\w.-]+=|\s--?\w|$))""",
    re.VERBOSE,
)
# `user:password@host`, without a URL's scheme. An e-mail address after its kind has the same form.
_LOGIN = re.compile(
    r"""(?<![^\s="',])(?!mailto:|group:|serviceAccount:)[\w.-]{1,64}:(?!/)
    (?P<password>[^\s"']{1,500})@(?!sha256:)\w""",
    re.VERBOSE,
)
_AROUND_A_WORD = "\"'`()[]{}<>,.:;"
_BETWEEN_PARTS = re.compile(r"""[/:;,=&?#@|"'<>()\[\]{}\\]+""")
_ONE_WORD = re.compile(r"[A-Z]?[a-z]{1,11}")
_LONGEST = 8192


def secrets_by_name(name: str, text: str) -> Iterator[str]:
    """Yield what a credential's name or a known form gives away. Anything else is left alone."""
    for start, end in patterns.spans(text):
        found = text[start:end]
        if text.endswith("-----", 0, len(text[:start].rstrip())):
            yield from found.split()  # A private key is printed by lines.
        elif _is_worth_hiding(text[max(0, start - 40) : start], found):
            yield from (found, unquote(found))
    if "\n" in text or len(text) > _LONGEST or not names.holds_credential(name, text):
        return
    if _URL.fullmatch(text):
        yield from _unless_harmless(text)
    elif _is_worth_hiding(name, text):
        yield text
        yield from _unless_harmless(text)
        yield from (part for part in _BETWEEN_PARTS.split(text) if shapes.looks_random(part))


def _is_worth_hiding(name: str, value: str) -> bool:
    """One short word under a name such as AUTH is more often a choice than a password."""
    if not _ONE_WORD.fullmatch(value) or not shapes.is_harmless(value):
        return True
    return bool(re.search(r"(pass|pw)\w*\W*$", name.lower()))


def secrets_by_default(name: str, text: str) -> Iterator[str]:
    """Yield all of a value of the team's that is not plainly harmless."""
    text = text.strip()
    yield from secrets_by_name(name, text)
    for login in _LOGIN.finditer(text):
        if names.holds_credential("password", login["password"]):
            yield login["password"]
    if names.names_an_object(name, text):
        return
    for secret in _unless_harmless(text):
        # A title such as `Physics101` has the shape of a weak password.
        if not names.describes(name) or shapes.looks_random(secret):
            yield secret


def _unless_harmless(text: str) -> Iterator[str]:
    """Take URLs and `name=value` fields apart, since a program may print one part alone."""
    if len(text.split()) == 1 and "://" not in text and shapes.is_jumble(text):
        yield text
    for url in _URL.finditer(text):
        path, *query = re.split(r"[?#;]", url["rest"], maxsplit=1)
        for part in [*_random_parts(path), *_in_fields("".join(query))]:
            yield from (part, unquote(part))
    yield from _in_fields(_URL.sub(" ", text))


def _in_fields(text: str) -> Iterator[str]:
    for field in _FIELD.finditer(text):
        name, value = field["name"], field["value"].strip(", \t").strip("\"'")
        if names.holds_credential(name, value.strip("{}")):
            yield value.strip("{}")
        if not names.names_an_object(name, value):
            yield from _in_words(value)
    for word in text.split():
        if not _FIELD.search(word):
            yield from _in_words(word)
        elif any(shapes.looks_random(field["name"]) for field in _FIELD.finditer(word)):
            yield word  # Base64 with its padding, or a password with = in it.
        elif not _FIELD.match(word.lstrip(_AROUND_A_WORD)) and not shapes.is_harmless(word):
            yield from _in_words(word)
    yield from _in_words(_FIELD.sub(" ", text))


def _in_words(text: str) -> Iterator[str]:
    for word in text.split():
        bare = word.strip(_AROUND_A_WORD)
        if len(bare) > _LONGEST:  # An embedded file. To search for all of it would take too long.
            yield bare[:_LONGEST]
            continue
        if shapes.is_harmless(bare):
            continue
        # The rest of a path, or of a line of code, stays readable.
        if not re.match(r"(~|\.{0,2})/[a-z._-]+/|[a-z_.]{3,}[(\[]", bare):
            yield word if word == text else bare
        yield from (part for part in _BETWEEN_PARTS.split(bare) if not shapes.is_harmless(part))


def _random_parts(path: str) -> Iterator[str]:
    return (part for part in _BETWEEN_PARTS.split(path) if shapes.looks_random(part))
