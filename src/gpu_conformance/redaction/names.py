"""What the name of a setting or a variable says about its value.

A name is not needed to hide a value that looks random. It matters for a password that reads as
words, which is hidden only under a credential's name.
"""

import re

from gpu_conformance.redaction import shapes

CREDENTIAL_WORDS = (
    r"secrets?|tokens?|pass(?:words?|wd|phrase|code)?|pwd?|pat|cred(?:ential)?s?|keys?|salt"
    r"|sig(?:nature)?|dsn|webhook"
)

# The patterns below match a name in the form that `_snake_case` gives it.
_CREDENTIAL = re.compile(
    rf"_(?:{CREDENTIAL_WORDS})\d*_|_(?:auth|authorization|bind|login)_$"
    r"|(?:secret|token|passw(?:or)?d|(?:api|access|private|crypt|licen[cs]e)key|(?:db|bind)pw)_"
    r"|(?:db|bind|admin|root|user|ssh)pass_"
)
_NOT_A_CREDENTIAL = re.compile(
    r"^_key_$|_(?:existing|pull|tls|from)_secrets?_$"
    r"|_(?:public|topology|label|taint|toleration|annotation|gpg|host|username|groups?|resource"
    r"|profile|sort|cache|selector|node|gpu|accelerator|claim)_keys?_$"
    # The words of machine learning.
    r"|_(?:pad|eos|bos|unk|sep|cls|mask|special|stop|next|per|max|new|num)_tokens?_"
    r"|_(?:forward|backward|fwd|bwd|warmup|per)_pass_"
)
_OBJECT = (
    r"names?|namespace|slug|image|tag|version|host|hostname|server|domain|claim|class|account"
    r"|labels?|selector|node|pod|bucket|project|region|zone"
)
_NAMES_AN_OBJECT = re.compile(rf"_(?:{_OBJECT})_$")
_DESCRIBES = re.compile(
    rf"_(?:{_OBJECT}|file|filename|path|dir|folder|ur[il]|endpoint|port|user|username|email|id|ref"
    r"|type|kind|mode|method|provider|backend|algorithm|format|header|scopes?|audience|issuer"
    r"|var|variable|field|prefix|prompt|message|error|help|description|metadata|annotations|params|enabled"
    r"|required|count|length|size|limit|ttl|timeout|age|lifetime|expiry|seconds|days|in|stdin)_$"
)
_OBJECT_NAME = re.compile(r"[a-z0-9][a-z0-9._/-]*(:\d{1,5})?")
_IMAGE = re.compile(r"[a-z0-9][a-z0-9._/:-]*(@sha256:\w+)?")
_ONE_HASH = re.compile(r"[a-z0-9]{16,}|[0-9a-f-]{32,}")
_LABEL = re.compile(r"([a-z0-9-]+\.)+[a-z]+/[\w.-]+")
_FLAG = re.compile(r"true|false|none|null|nil|\d{1,5}", re.IGNORECASE)
_MODEL_OUTPUT = re.compile(r"<[/|]?\w+\|?>|\[[A-Z]+\]|-?\d{1,4}\.\d+(e-?\d+)?( ?[mµun]?s)?")


def _snake_case(name: str) -> str:
    """Return the name without its class, as `_client_secret_` for `c.Auth.clientSecret`."""
    name = re.sub(r"^(self\.|(.*\.)?[A-Z]\w*[a-z]\.)", "", name)
    words = re.findall(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+", name)
    return f"_{'_'.join(words).lower()}_"


def is_credential(name: str) -> bool:
    """Return whether any word of the name is a credential's, and the name is not only about one.

    >>> is_credential("DB_PASSWORD_PROD"), is_credential("DB_PASSWORD_FILE")
    (True, False)
    """
    words = _snake_case(name)
    if _NOT_A_CREDENTIAL.search(words) or _DESCRIBES.search(words):
        return False
    return bool(_CREDENTIAL.search(words))


def describes(name: str) -> bool:
    """Return whether the name asks for something public, such as a host, a file or a type."""
    return bool(_DESCRIBES.search(_snake_case(name)))


def names_an_object(name: str, value: str) -> bool:
    """Return whether this is the name of an object or an image, which may end in a hash."""
    words = _snake_case(name)
    if _ONE_HASH.fullmatch(value):
        return words.endswith("tag_")
    form = _IMAGE if "_image_" in words else _OBJECT_NAME
    return bool(form.fullmatch(value) and _NAMES_AN_OBJECT.search(words))


def holds_credential(name: str, value: str) -> bool:
    """Return whether the value is a credential, and does not only say where one is."""
    if not is_credential(name) or _FLAG.fullmatch(value):
        return False
    if shapes.is_path(value) or shapes.is_placeholder(value):
        return False
    if name in ("PWD", "OLDPWD") and value.startswith("/"):
        return False
    if name.endswith(("token", "pass")) and _MODEL_OUTPUT.fullmatch(value):
        return False
    is_secret_object = name == "secret" and "-" in value and _OBJECT_NAME.fullmatch(value)
    return not ((is_secret_object or _LABEL.fullmatch(value)) and shapes.is_harmless(value))
