"""Find the secrets in the team's commands, and in its files that are not Python.

Each word is judged as a variable's value is, so paths, flags and ordinary words stay readable.
"""

import re
from collections.abc import Iterable, Iterator

from gpu_conformance.redaction import shapes, values

_QUOTED = r"""(?:"(?:\\.|[^"\\])*+"|(?<![A-Za-z])'[^']*+')"""
_WORD = re.compile(rf"(?:\\.|{_QUOTED}|\S)+")
# A whole line of an .env, INI or YAML file.
_SETTING = re.compile(
    rf"""(?:export[ ])?(?P<name>[A-Za-z_][\w.-]{{0,63}})(?:[ ]*=[ ]*|:[ ]+)
    (?P<value>{_QUOTED}|\S+|(?<=[ ]).+)""",
    re.VERBOSE,
)
_SUBSTITUTION = re.compile(r"""(?<![^\s"'])[$`]""")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w\s+/=]*")
# The shell's own symbols would make the words beside them look like passwords.
_SHELL_SYNTAX = re.compile(r"&&|\d?>>?&?|\$\{[A-Za-z_]\w*\}?|\$\(|\$\d\b|[<|`]|\*(?!\w)|[;&]$")
_USER_OPTIONS = ("-u", "--user")


def secrets(script: str) -> Iterator[str]:
    """Yield what is not plainly harmless in a command line, a script or a file of settings.

    >>> set(secrets("cd /srv && wandb login q8Zr2LxT0vB7 2>&1"))
    {'q8Zr2LxT0vB7'}
    """
    for line in _CERTIFICATE.sub("", script).replace("\\\n", " ").splitlines():
        setting = _SETTING.fullmatch(line.strip())
        if setting and not _SUBSTITUTION.search(setting["value"]):
            yield from values.secrets_by_default(setting["name"], _unquoted(setting["value"]))
        else:
            yield from secrets_in_arguments(map(_unquoted, _WORD.findall(line)))


def secrets_in_arguments(arguments: Iterable[str]) -> Iterator[str]:
    """Yield what is not plainly harmless in a command that is already split into arguments."""
    option = ""
    for argument in arguments:
        if argument.startswith(("-", "$")):
            option = ""  # Another option or a variable follows, and not a value.
        yield from values.secrets_by_name(option, argument)
        if option in _USER_OPTIONS:
            yield from values.secrets_by_name("password", argument.partition(":")[2])
        if len(argument.split()) > 1 and _WORD.findall(argument) != [argument]:
            yield from secrets(argument)  # Such as the script after `sh -c`.
        else:
            yield from _in_word(option, argument)
        is_option = argument.startswith("-") and "=" not in argument
        option = argument if is_option else ""


def _in_word(option: str, word: str) -> Iterator[str]:
    if shapes.is_jumble(re.sub(r"\$\{\w+\}|\$\(\w+\)", "", word)):
        yield from values.secrets_by_default(option, word)
        return
    for part in _SHELL_SYNTAX.split(word):
        yield from values.secrets_by_default(option, part)


def _unquoted(word: str) -> str:
    return word[1:-1] if re.fullmatch(_QUOTED, word) else word
