"""Read the output of `nvidia-smi -q -x`, whose schema changes with the driver."""

import re
from dataclasses import dataclass
from xml.etree import ElementTree

from gpu_conformance.evidence.facts import Gpu

_START, _END = "<nvidia_smi_log", "</nvidia_smi_log>"


@dataclass(frozen=True)
class SmiReport:
    gpus: tuple[Gpu, ...] = ()
    driver_version: str | None = None
    cuda_version: str | None = None


def parse_report(text: str) -> SmiReport:
    """Raises ValueError if `text` holds no whole report."""
    # Warnings may surround the document. Cutting it out also drops the DOCTYPE and its entities.
    start, end = text.find(_START), text.rfind(_END)
    if not 0 <= start < end:
        raise ValueError("it holds no nvidia_smi_log element")
    try:
        root = ElementTree.fromstring(text[start:end] + _END)
    except ElementTree.ParseError as error:
        raise ValueError(str(error)) from None
    return SmiReport(
        # attached_gpus is no guide: it can count devices that the report leaves out.
        gpus=tuple(map(_gpu, root.findall("gpu"))),
        driver_version=_version(root, "driver_version", "kmd_version"),
        cuda_version=_version(root, "cuda_version", "cuda_umd_version"),
    )


def _gpu(element: ElementTree.Element) -> Gpu:
    memory = re.fullmatch(r"(\d+) Mi?B", element.findtext("fb_memory_usage/total", "").strip())
    return Gpu(
        name=element.findtext("product_name", "").strip() or "N/A",
        uuid=element.findtext("uuid", "").strip() or "N/A",
        memory_mib=int(memory[1]) if memory else None,
    )


def _version(root: ElementTree.Element, *tags: str) -> str | None:
    for tag in tags:
        if match := re.match(r"\s*(\d+(?:\.\d+)+)", root.findtext(tag, "")):
            return match[1]
    return None
