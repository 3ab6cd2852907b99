"""Turning a kernel's messages into cell outputs, and reading those back."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import nbformat

from gpu_conformance.probes.channel import Message

FACTS_MIME_TYPE = "application/vnd.gpu-conformance.facts+json"

_ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_RATE_LIMIT = re.compile(r"\s*(IOPub (?:data|message) rate exceeded)\.")
_OUTPUT_FIELDS = {
    "stream": ("name", "text"),
    "display_data": ("data", "metadata"),
    "execute_result": ("data", "metadata", "execution_count"),
    "error": ("ename", "evalue", "traceback"),
}


class Recorder:
    """Keeps a notebook's outputs as a front end would show them."""

    def __init__(self) -> None:
        self._displays: defaultdict[str, list[Any]] = defaultdict(list)
        self._to_clear: Any = None

    def record(self, cell: Any, message: Message) -> None:
        content = message.content
        display_id = (content.get("transient") or {}).get("display_id")
        if message.type in {"execute_input", "execute_reply"}:
            cell.execution_count = content.get("execution_count", cell.execution_count)
        elif message.type == "clear_output":
            if content.get("wait"):
                self._to_clear = cell
            else:
                cell.outputs = []
        elif message.type == "update_display_data" and display_id:
            for shown in self._displays[display_id]:
                shown.update(data=content["data"], metadata=content.get("metadata", {}))
        elif fields := _OUTPUT_FIELDS.get(message.type):
            if self._to_clear is cell:
                cell.outputs, self._to_clear = [], None
            output = _node(output_type=message.type, **{f: content.get(f, {}) for f in fields})
            last = cell.outputs[-1] if cell.outputs else {}
            if message.type == last.get("output_type") == "stream" and last["name"] == output.name:
                last["text"] += output.text
            else:
                cell.outputs.append(output)
            if display_id:
                self._displays[display_id].append(output)


def rate_limit_notice(message: Message) -> str | None:
    """The server's notice that it drops output, which is all that tells: the reply stays `ok`."""
    if message.type != "stream" or message.content["name"] != "stderr":
        return None
    match = _RATE_LIMIT.match(message.content["text"])
    return match[1] if match else None


def without_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def printed_text(notebook: Any) -> str:
    """All that the cells wrote to standard output and standard error."""
    streams = (output for output in _outputs(notebook) if output.output_type == "stream")
    return without_ansi("".join(output.text for output in streams))


def returned_facts(notebook: Any) -> dict[str, Any]:
    """The objects displayed under our MIME type, merged. Of two equal keys the later wins."""
    facts: dict[str, Any] = {}
    for output in _outputs(notebook):
        if isinstance(payload := output.get("data", {}).get(FACTS_MIME_TYPE), dict):
            facts.update(payload)
    return facts


def _outputs(notebook: Any) -> Iterator[Any]:
    for cell in notebook.cells:
        yield from cell.get("outputs", ())


def _node(**fields: Any) -> Any:
    return nbformat.from_dict(fields)  # type: ignore[no-untyped-call]
