"""How to reach one user's server, and how to learn that waiting for it is pointless."""

import ipaddress
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx

from gpu_conformance.errors import UsageError


def _no_trouble() -> str | None:
    return None


@dataclass(frozen=True)
class Endpoint:
    """A running Jupyter server.

    >>> Endpoint("https://hub.example.org/user/ada/", token="not-shown")
    Endpoint(url='https://hub.example.org/user/ada/')
    """

    url: str
    """The server's base URL."""
    token: str = field(repr=False)
    pod_trouble: Callable[[], str | None] = field(default=_no_trouble, repr=False)
    """Returns a sentence once the pod is deleted or evicted or its container ends. Called often."""
    cancel: threading.Event = field(default_factory=threading.Event, repr=False)
    """Set it to make a run stop and raise Cancelled."""

    def __post_init__(self) -> None:
        # Neither message quotes the value: a URL pasted from a server's log holds its token.
        if not _is_base_url(self.url):
            raise UsageError(
                "the server's URL must look like https://HOST/user/NAME/, "
                "with no query and no credentials"
            )
        if not re.fullmatch(r"[!-~]+", self.token):
            raise UsageError("the token is empty, or holds whitespace or non-ASCII characters")
        if not self.url.endswith("/"):
            object.__setattr__(self, "url", self.url + "/")

    @property
    def is_loopback(self) -> bool:
        """Whether the server is reached on this machine, where no HTTP proxy could find it."""
        host = httpx.URL(self.url).host
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")

    def redact(self, text: str) -> str:
        """Hide the token, unless it is so short that ordinary text would match it."""
        return text.replace(self.token, "[token]") if len(self.token) >= 8 else text


def _is_base_url(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    extras = url.query or url.fragment or url.userinfo
    return url.scheme in {"http", "https"} and bool(url.host) and not extras
