"""Tell a secret from ordinary text, by its name and by its look."""

import re

HIDDEN = "(hidden)"
WORDS = r"secret|token|passw(or)?d|passphrase|credentials?|(api|access|private|crypt)[-_]?key"
NAME = re.compile(rf"({WORDS}|[-_.](key|pass|pwd|pat))$", re.IGNORECASE)

_SURELY = re.compile(rf"({WORDS}|secret[-_]key|[-_.](pass|pwd|pat))$", re.IGNORECASE)
_PERHAPS = re.compile(
    r"((?i:[-_.]keys?|^keys|secrets|tokens|passwords|key-data|auth|authorization|salt|dsn"
    r"|webhook([-_]url)?|secret[-_]key[-_]base)|[a-z]Key)$"
)
_REFERENCE = re.compile(
    r"((existing|pull|tls|from)[-_]?secrets?|(public|topology|label|gpg|host)[-_]?keys?)$",
    re.IGNORECASE,
)
# The words of machine learning.
_OF_A_MODEL = re.compile(
    r"(^|[-_.])((pad|eos|bos|unk|sep|cls|mask|special|stop|next|per)_tokens?"
    r"|(forward|backward|fwd|bwd|warmup|per)_pass)$",
    re.IGNORECASE,
)
_MARKER = re.compile(r"<[/|]?\w+\|?>|\[[A-Z]+\]|-?\d{1,4}\.\d+(e-?\d+)?( ?[mµun]?s)?")
_OBJECT = re.compile(r"[a-z][a-z0-9]*(-[a-z0-9]+)+")
_WORD = re.compile(r"[A-Z]?[a-z]{2,15}(?:[A-Z][a-z]{2,15}){0,3}|[A-Z]{1,15}|[A-Za-z]{0,2}")
_MODEL = re.compile(r"[A-Za-z]{0,3}\d{1,4}[A-Za-z]{0,2}")
_SEPARATORS = re.compile(r"[-_./:@ ]")
_PATH = re.compile(r"(~|\.{0,2})/[a-z._-]+\d?(/[\w.@+-]*)*")
_PLACEHOLDER = re.compile(r"\$\{?[A-Z_]+\}?$|\$[({]|\{[\w{ .]+\}|<[\w -]+>$|[*x.]+$")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_VOCABULARY = frozenset(
    """admin cluster conformance cpu cuda default dummy example false gpu hub jovyan jupyter
    jupyterhub jupyterlab kind kubernetes kubespawner large latest local localhost medium node none
    notebook null nvidia password pod postgres postgresql proxy python pytorch secret server
    singleuser small tensorflow test token torch true user worker""".split()  # noqa: SIM905
)
_SHORTEST = 6
_LONGEST_WORD = 11


def holds(name: str, value: str) -> bool:
    """Whether a setting or a variable of this name holds a secret, and does not only name one."""
    if _REFERENCE.search(name):
        return False
    if (_PATH.fullmatch(value) or _PLACEHOLDER.match(value)) and not _has_random_part(value):
        return False
    if _OF_A_MODEL.search(name) or (name.endswith(("token", "pass")) and _MARKER.fullmatch(value)):
        return False
    if name == "secret" and _OBJECT.fullmatch(value) and is_plain(value):  # One in Kubernetes.
        return False
    if _SURELY.search(name):
        return True
    return bool(_PERHAPS.search(name)) and len(value) >= 12 and not is_plain(value)


def _has_random_part(text: str) -> bool:
    """Both cases, changing more often than words do. A hash in a path has only one."""
    mixed = (run for run in _RUN.findall(text) if run not in (run.lower(), run.upper()))
    return any(len(_PIECE.findall(run)) > max(4, len(run) / 3) for run in mixed)


def is_plain(text: str) -> bool:
    """Whether it reads as words, as `nvidia-a100-80gb` does and a token does not."""
    return all(_WORD.fullmatch(w) or _MODEL.fullmatch(w) for w in _SEPARATORS.split(text))


def is_setting(text: str) -> bool:
    """Whether it is a list of words or of paths, as `compute,utility` and `/usr/lib:/lib` are."""
    return all(is_plain(part) or _PATH.fullmatch(part) for part in re.split("[,:;=]", text))


def is_ordinary(text: str) -> bool:
    """Whether messages would hold it by chance, so that hiding it would both harm and tell."""
    if len(text) < _SHORTEST or text in HIDDEN or text == "[token]":
        return True
    if len(text) <= _LONGEST_WORD and (text.isdigit() or re.fullmatch("[A-Z]?[a-z]+", text)):
        return True
    words = filter(None, _SEPARATORS.split(text.lower()))
    return all(word in _VOCABULARY or _MODEL.fullmatch(word) for word in words) and is_plain(text)
