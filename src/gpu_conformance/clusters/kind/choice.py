"""Pick the image source that this machine can use."""

import importlib.util

from gpu_conformance.cache import Cache
from gpu_conformance.clusters.kind import packages, registry
from gpu_conformance.clusters.kind.source import ImageSource
from gpu_conformance.errors import UsageError
from gpu_conformance.settings import Settings


def choose_source(cache: Cache, settings: Settings) -> ImageSource:
    if not all(map(importlib.util.find_spec, ("uv", "ziglang"))):
        raise UsageError("--cluster kind needs the package's kind extra: pip install '.[kind]'")
    problems = []
    if settings.image_source != "packages":
        if not isinstance(upstream := registry.find(cache, settings.kind_image), str):
            return upstream
        problems.append(f"with a container engine and a registry ({upstream})")
    if settings.image_source != "registry":
        if not isinstance(built := packages.find(cache, settings.cluster_name), str):
            return built
        problems.append(f"with images built from packages ({built})")
    raise UsageError(f"kind cannot run {', nor '.join(problems)}")
