"""What the probes saw from inside a user's kernel. Nothing here says whether it is acceptable."""

import math
import re
from statistics import fmean

from pydantic import BaseModel, ConfigDict, Field

SIMULATED_SUFFIX = " (simulated)"
_GPU_DEVICE = re.compile(r"(?:^|[/:])GPU:(\d+)$", re.IGNORECASE)


class _Facts(BaseModel):
    # A diverged loss is NaN, which pydantic would otherwise write as null and then refuse to read.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Gpu(_Facts):
    """One device as nvidia-smi lists it.

    >>> Gpu(name="Tesla T4 (simulated)", uuid="GPU-0", memory_mib=15360).simulated
    True
    """

    name: str
    uuid: str
    memory_mib: int | None = None
    """None where nvidia-smi gives no figure, as for unified memory or a MIG device's parent."""

    @property
    def simulated(self) -> bool:
        return self.name.endswith(SIMULATED_SUFFIX)


class Library(_Facts):
    """Whether the kernel's dynamic linker finds one of the driver's libraries by name."""

    loads: bool = False
    error: str | None = None
    off_path: str | None = None
    """Where the file is, when it does not load by name but lies in a usual place."""


class NvidiaSmi(_Facts):
    """The driver as a notebook finds it. The defaults describe a server that has none."""

    path: str | None = None
    """Where nvidia-smi is on the kernel's PATH."""
    off_path: str | None = None
    """Where it is, when it lies in a usual place that PATH lacks. It is then not run."""
    exit_code: int | None = None
    """None when it was not found, could not be started or did not finish."""
    output: str = Field(default="", repr=False)
    """What plain `nvidia-smi` printed, or why it did not."""
    gpus: tuple[Gpu, ...] = ()
    driver_version: str | None = None
    cuda_version: str | None = None
    device_nodes: tuple[str, ...] = ()
    """The /dev/nvidia<N> files."""
    libcuda: Library = Library()
    libnvml: Library = Library()
    cu_init: int | None = None
    """The CUresult of cuInit(0): 0 is success, and 100 means no device."""
    cuda_device_count: int | None = None
    environment: dict[str, str] = Field(default_factory=dict, repr=False)
    """PATH, LD_LIBRARY_PATH, CUDA_VISIBLE_DEVICES and NVIDIA_*, where they are set."""

    @property
    def runs(self) -> bool:
        """Whether `!nvidia-smi` works in a notebook."""
        return self.path is not None and self.exit_code == 0


class Training(_Facts):
    """One training of the probe's network on one device.

    >>> Training(requested_device="/GPU:0", result_device="/job:localhost/device:CPU:0").on_gpu
    False
    """

    requested_device: str
    result_device: str | None = None
    """Where the results were held. Several devices, if they differed, are joined by commas."""
    soft_placement: bool = False
    losses: tuple[float, ...] = ()
    error: str | None = None

    @property
    def on_gpu(self) -> bool:
        """Whether a GPU was asked for, and all the results were on that same one."""
        requested = _gpu_index(self.requested_device)
        results = {_gpu_index(device) for device in (self.result_device or "").split(",")}
        return requested is not None and results == {requested}

    @property
    def learned(self) -> bool:
        """Whether it finished, with finite losses whose last quarter is under half of the first."""
        if self.error or len(self.losses) < 2 or not all(map(math.isfinite, self.losses)):
            return False
        quarter = max(1, len(self.losses) // 4)
        return 0 <= fmean(self.losses[-quarter:]) < fmean(self.losses[:quarter]) / 2


class TensorFlow(_Facts):
    """What TensorFlow finds and does. The defaults describe a server where it found nothing."""

    version: str | None = None
    import_error: str | None = None
    built_with_cuda: bool = False
    gpus: tuple[str, ...] = ()
    """The devices' names, such as "Tesla T4"."""
    log: str = Field(default="", repr=False)
    """The tail of what TensorFlow wrote to standard error while it looked for devices."""
    trainings: tuple[Training, ...] = ()

    @property
    def simulated(self) -> bool:
        return any(name.endswith(SIMULATED_SUFFIX) for name in self.gpus)


def _gpu_index(device: str) -> int | None:
    match = _GPU_DEVICE.search(device.strip())
    return int(match[1]) if match else None
