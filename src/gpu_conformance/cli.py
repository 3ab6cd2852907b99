"""The `gpu-conformance` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from gpu_conformance import bundled, progress, scope, settings
from gpu_conformance.errors import ConformanceError, UsageError

_USAGE_STATUS = 4


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def main(argv: Sequence[str] | None = None) -> int:
    args = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="gpu-conformance", description="Test GPU access on JupyterHub.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("run", help="run the requirements from any folder; takes pytest's options")
    delete = commands.add_parser("delete-cluster", help="delete a kind cluster that was kept")
    delete.add_argument("--cluster-name", help="its name (gpu-conformance)")
    try:
        if args[:1] == ["run"]:
            _run(args[1:])
        name = parser.parse_args(args).cluster_name
        _delete_cluster({} if name is None else {"cluster_name": name})
    except ConformanceError as error:
        print(f"ERROR: {error}", *error.details, sep="\n", file=sys.stderr)
        return _USAGE_STATUS if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 2
    return 0


def _run(args: Sequence[str]) -> NoReturn:
    """Become pytest, with none of the folder's own pytest settings and only our plugins."""
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", scope.RUN_VARIABLE: "1"}
    env.pop("PYTEST_ADDOPTS", None)
    command = [
        *(sys.executable, "-P", "-m", "pytest", "-p", "pytest_kind.plugin"),
        *("-p", "gpu_conformance.shim", "-p", "no:cacheprovider"),
        *("--noconftest", f"--config-file={os.devnull}"),
        *(f"--rootdir={bundled.ROOT}", "--import-mode=importlib", *args),
    ]
    os.execve(sys.executable, command, env)


def _delete_cluster(flags: dict[str, str]) -> None:
    from gpu_conformance.cache import Cache
    from gpu_conformance.clusters.kind.choice import choose_source
    from gpu_conformance.clusters.kind.cluster import delete_cluster

    chosen, cache = settings.load(flags, scope.settings_file(Path.cwd())), Cache.locate()
    with progress.heard_by(print):
        if not delete_cluster(cache, chosen, choose_source(cache, chosen)):
            print(f"There is no kind cluster named {chosen.cluster_name}")
