"""Read the files that users name, turning every fault into one line with file and cause."""

import warnings
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from gpu_conformance.errors import UsageError


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, or of a UTF-16 file with a byte order mark."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def read_yaml(path: Path) -> list[Any]:
    """The documents of a YAML file, without the empty ones."""
    return parse_yaml(read_text(path), path)


def parse_yaml(text: str, path: Path) -> list[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.allow_duplicate_keys = True  # Helm accepts them.
    try:
        with warnings.catch_warnings(action="ignore"):
            return [item for item in yaml.load_all(text) if item is not None]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = error.problem or error.context
        if error.problem and error.context and error.context_mark:
            cause += f", {error.context} that starts on line {error.context_mark.line + 1}"
        place = f"{path}:{mark.line + 1}" if mark else str(path)
        raise UsageError(f"{place}: broken YAML: {cause}") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"{path}: broken YAML: {str(error).splitlines()[0]}") from None
