"""Check the files and texts that the settings name, before anything is installed or started."""

from pathlib import Path

from gpu_conformance import files
from gpu_conformance.errors import UsageError
from gpu_conformance.settings import Settings
from gpu_conformance.values import layers, variants


def check(settings: Settings) -> None:
    for path in filter(None, (*settings.values, settings.hub_config, settings.kubeconfig)):
        if path.exists() and not (path.is_file() or path.is_dir()):
            raise UsageError(f"{path} is a pipe or a device; it is read twice, so give a file")
    for path in settings.values:
        layers.read_values(path)
    if settings.hub_config:
        files.read_python(settings.hub_config)
    for text in settings.profile:
        variants.parse_selection(text)
    if settings.kubeconfig:
        _check_kubeconfig(settings.kubeconfig, settings.cluster_name)


def _check_kubeconfig(path: Path, cluster: str) -> None:
    """Refuse to write the cluster's credentials over anything but an earlier copy of them."""
    if not path.parent.is_dir():
        raise UsageError(f"--kubeconfig {path}: no such folder")
    match files.read_yaml(path) if path.exists() else None:
        case None:
            return
        case [{"contexts": [{"name": name}]}] if name == f"kind-{cluster}":
            return
    raise UsageError(
        f"--kubeconfig {path} exists; with --cluster kind it names a new file "
        "for the cluster's credentials"
    )
