"""The hardware that each simulated node has."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gpu_conformance.bundled import MANIFESTS
from gpu_conformance.errors import UsageError

_MajorMinor = Annotated[str, Field(pattern=r"^[1-9][0-9]?\.[0-9]$")]


class Hardware(BaseModel):
    """One node's GPUs, all alike, and their driver."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)

    # With " (simulated)" the name must fit NVML's 64 bytes, and need no quoting in XML or CSV.
    model: str = Field(max_length=48, pattern=r"^[A-Za-z0-9][A-Za-z0-9 ._-]*$")
    count: int = Field(ge=1, le=16)  # MAX_GPUS in csrc/devices.h
    memory_mib: int = Field(ge=1, le=2**24)
    driver_version: str = Field(pattern=r"^[0-9]{3}\.[0-9]{2,3}(\.[0-9]{2})?$")
    cuda_version: _MajorMinor
    compute_capability: _MajorMinor


def hardware(path: Path = MANIFESTS / "simulated-gpu" / "hardware.toml") -> Hardware:
    """Read and check a hardware file, by default the bundled one."""
    try:
        return Hardware.model_validate(tomllib.loads(path.read_text(encoding="utf-8")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    except ValidationError as error:
        problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
        raise UsageError(f"{path}: {problems}") from None
