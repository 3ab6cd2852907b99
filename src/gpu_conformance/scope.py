"""Where the suite applies. Part of the shim, so it imports only the standard library."""

import os
from pathlib import Path

from gpu_conformance import bundled

SETTINGS_FILE = "gpu-conformance.toml"
RUN_VARIABLE = "GPU_CONFORMANCE_RUN"  # Set by `gpu-conformance run`, which works in any folder.


def applies(folder: Path) -> bool:
    in_checkout = folder.resolve().is_relative_to(bundled.ROOT)
    return is_run_command() or in_checkout or settings_file(folder) is not None


def is_run_command() -> bool:
    return RUN_VARIABLE in os.environ


def settings_file(start: Path) -> Path | None:
    """The nearest settings file in `start` or above it."""
    candidates = (folder / SETTINGS_FILE for folder in (start, *start.parents))
    return next((path for path in candidates if os.path.isfile(path)), None)
