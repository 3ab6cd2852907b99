"""Tell a credential by its name or by its form."""

import re

from gpu_conformance.redaction.names import NAME, WORDS
from gpu_conformance.redaction.patterns import LOGIN

__all__ = ["IN_FILE", "IN_URL", "MENTION", "NAME", "named"]

MENTION = re.compile(rf"{WORDS}|authorization", re.IGNORECASE)
IN_URL = LOGIN
IN_FILE = re.compile(
    r"PRIVATE KEY-----|aws_secret_access_key|client[-_]?(key-data|secret)|refresh_token",
    re.IGNORECASE,
)


def named(name: str) -> bool:
    """True of `client_secret` and `HF_TOKEN`, and false of `token_url`."""
    return bool(NAME.search(name))
