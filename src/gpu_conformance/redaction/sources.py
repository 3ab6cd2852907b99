"""Find the secrets in values, Kubernetes objects, kubeconfigs, environments and config files."""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from typing import Any
from urllib.parse import unquote

from gpu_conformance.redaction import calls, names, patterns

_PUBLIC_ENTRY = re.compile(
    r"(user|name|namespace|host|port|id|region|bucket|database|email|server|endpoint|ur[il]"
    r"|type|project|domain|image|version|\.crt|\.pub)$",
    re.IGNORECASE,
)
_BY_TOKEN = ("api_tokens", "service_tokens")
_URL = re.compile(r"[a-z][a-z0-9+.-]*://\S+")
_PYTHON_KEYS = re.compile(r"""(?:(?:api|service)_tokens|\.keys)\s*=\s*[\[{]([^\]}]*)""")
_LONGEST = 8192


def secrets(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, str):
        yield from _of_text(name, value)
    elif isinstance(value, Mapping):
        yield from _of_mapping(name, value)
    elif isinstance(value, list | tuple | set | frozenset):
        before: object = None
        for item in value:
            is_option = isinstance(before, str) and before.startswith("--")
            yield from secrets(item, str(before) if is_option else name)
            before = item
    elif is_dataclass(value):
        for field in fields(value):
            yield from secrets(getattr(value, field.name, None), field.name)
    elif isinstance(value, int) and not isinstance(value, bool):
        yield from _of_text(name, str(value))


def _of_mapping(name: str, item: Mapping[Any, Any]) -> Iterator[str]:
    if item.get("kind") == "Secret":
        for key, encoded in _entries(item.get("data")):
            yield from _of_entry(key, _decoded(encoded))
        for key, text in _entries(item.get("stringData")):
            yield from _of_entry(key, text)
        yield from secrets(item.get("metadata"))
        return
    if name in _BY_TOKEN:
        yield from map(str, item)
    for key, child in item.items():
        if key == "value":
            yield from secrets(child, str(item.get("name", name)))
        elif key in ("binaryData", "client-key-data") and isinstance(child, str):
            yield from _of_text("", _decoded(child))
        else:
            yield from secrets(child, str(key))


def _of_entry(key: str, text: str) -> Iterator[str]:
    """An entry of a Secret is secret, unless it is a file, a setting or plainly public."""
    is_one_word = len(text.split()) == 1 and not text.startswith(("{", "["))
    is_setting = names.is_setting(text.strip()) and not names.NAME.search(f"_{key}")
    is_secret = is_one_word and not is_setting and not _PUBLIC_ENTRY.search(key)
    yield from _of_text("password" if is_secret else key, text)


def _of_text(name: str, text: str) -> Iterator[str]:
    text = text.strip()
    if text.startswith("{"):
        try:
            yield from secrets(json.loads(text))
            return
        except (ValueError, RecursionError):
            pass
    for start, end in patterns.spans(text):
        found = text[start:end]
        if text.endswith("-----", 0, len(text[:start].rstrip())):
            yield from found.split()  # A private key is printed by lines.
        else:
            yield from (found, unquote(found))
    yield from calls.secrets(text)
    for listed in _PYTHON_KEYS.findall(text):
        yield from (word for word in re.findall(r"[\w+/=-]+", listed) if not names.is_plain(word))
    if "\n" in text or len(text) > _LONGEST or not names.holds(name, text):
        return
    if _URL.fullmatch(text):
        parts = re.split("[/?&=]", text)[3:]
        yield from (part for part in parts if len(part) >= 16 and not names.is_plain(part))
    else:
        yield text
        if ";" in text:  # As the chart joins CryptKeeper's keys.
            yield from (part for part in text.split(";") if len(part) >= 32)


def _entries(data: object) -> list[tuple[str, str]]:
    listed = data.items() if isinstance(data, Mapping) else ()
    return [(str(key), text) for key, text in listed if isinstance(text, str)]


def _decoded(encoded: str) -> str:
    """What is not text can be printed only as it is stored."""
    try:
        return base64.b64decode(encoded).decode()
    except ValueError:
        return encoded
