"""The life of one named kind cluster's containers, and the files that go with them."""

import json
import shutil
import sys
from pathlib import Path

from gpu_conformance import bundled, files, process, progress
from gpu_conformance.cache import Cache
from gpu_conformance.clusters.kind.source import ImageSource
from gpu_conformance.errors import ConformanceError
from gpu_conformance.settings import Settings
from gpu_conformance.tools.programs import KIND

_SOURCE = "source"


def recorded_source(cache: Cache, name: str) -> str | None:
    """The image source that made the cluster, whose engine alone can see it."""
    record = cache.root / "clusters" / name / _SOURCE
    return record.read_text() if record.exists() else None


class KindNodes:
    def __init__(self, cache: Cache, settings: Settings, source: ImageSource) -> None:
        self.name = settings.cluster_name
        self._source, self._image = source, settings.kind_image
        self._kind = settings.kind_bin or KIND.get(cache)
        self._folder = cache.root / "clusters" / self.name
        self._unfinished = self._folder / "unfinished"
        self.kubeconfig = self._folder / "kubeconfig"
        # With its own KUBECONFIG, kind neither reads nor locks the user's.
        self._env = {**source.environment(), "KUBECONFIG": str(self.kubeconfig)}

    def exists(self) -> bool:
        return self.name in self._run_kind("get", "clusters").splitlines()

    def is_reusable(self) -> bool:
        """False also for what a killed run left half made or half deleted."""
        return not self._unfinished.exists() and self.exists()

    def create(self) -> None:
        self.delete()
        config = files.read_yaml(bundled.MANIFESTS / "kind" / "cluster.yaml")[0]
        image = self._source.prepare_nodes(config, self._image)
        self._mark_unfinished()
        (self._folder / _SOURCE).write_text(self._source.name)
        (self._folder / "config.json").write_text(json.dumps(config))
        with progress.step(f"Creating the kind cluster {self.name}"):
            try:
                self._control("create", image)
            except process.CommandFailed as error:
                causes = [line for line in error.output.splitlines() if "error" in line.lower()]
                raise ConformanceError(
                    f"kind could not create the cluster {self.name}",
                    details=causes[:10] or error.details,
                ) from None
        self._unfinished.unlink()

    def write_kubeconfig(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(self._run_kind("get", "kubeconfig", "--name", self.name))
        document = files.read_yaml(self.kubeconfig)[0]
        cluster = document["clusters"][0]["cluster"]
        cluster["server"] = self._source.api_server(cluster["server"])
        self.kubeconfig.write_text(json.dumps(document, indent=2))

    def load(self, archive: Path) -> None:
        """Give every node the images in `archive`, unless they were the last to be loaded."""
        record = self._folder / "loaded"
        if not record.exists() or record.read_text() != str(archive):
            record.unlink(missing_ok=True)
            with progress.step("Loading the images into the nodes"):
                self._run_kind("load", "image-archive", str(archive), "--name", self.name)
            record.write_text(str(archive))

    def delete(self) -> None:
        if self.exists():
            self._mark_unfinished()
            with progress.step(f"Deleting the kind cluster {self.name}"):
                self._control("delete")
        self._source.release()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _mark_unfinished(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        self._unfinished.touch()

    def _run_kind(self, *args: str) -> str:
        return process.run([self._kind, *args], env=self._env, timeout=1200)

    def _control(self, action: str, *args: str) -> None:
        program = [sys.executable, "-m", "gpu_conformance.clusters.kind.control"]
        command = [*program, action, self.name, str(self._kind), *args]
        process.run(command, env=self._env, cwd=self._folder, timeout=900)
