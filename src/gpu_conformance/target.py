"""What a run tests: a cluster with a hub on it, from opening to removal."""

from contextlib import ExitStack

from gpu_conformance import progress
from gpu_conformance.cache import Cache
from gpu_conformance.clusters.kind.choice import choose_source
from gpu_conformance.clusters.kind.cluster import open_cluster
from gpu_conformance.errors import ConformanceError, UsageError
from gpu_conformance.evidence.variant import Variant
from gpu_conformance.hubs import charts, choice, deployment
from gpu_conformance.hubs.base import Hub
from gpu_conformance.settings import Settings
from gpu_conformance.values import variants


class Target:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.description = f"--cluster {settings.cluster}"
        self.variants: list[Variant] = []
        self.not_proven: list[str] = []
        self._hub: Hub | ConformanceError = ConformanceError("the hub has not been opened")
        self._stack = ExitStack()

    @property
    def hub(self) -> Hub:
        """Raises the error that kept the hub from opening, the same one each time."""
        if isinstance(self._hub, ConformanceError):
            raise self._hub
        return self._hub

    @property
    def is_open(self) -> bool:
        return isinstance(self._hub, Hub)

    def open(self) -> None:
        """Raises only UsageError. Any other failure is a result, which `hub` raises."""
        try:
            self._hub = self._open()
        except UsageError:
            raise
        except ConformanceError as error:
            self._hub = error
            return
        self.variants = variants.select(self._hub.variants, self.settings.profile)

    def close(self) -> None:
        self._stack.close()

    def _open(self) -> Hub:
        settings, cache = self.settings, Cache.locate()
        named = choice.named_hub(cache, settings)
        source = choose_source(cache, settings)
        config = named or choice.example_hub(cache, settings, charts.may_download(source.can_pull))
        progress.say(f"Testing {config.description}")
        self.description = config.description
        self.not_proven.append("scheduling on your node pools: the nodes are the suite's own")

        cluster = open_cluster(self._stack, cache, settings, source)
        self.description = f"{config.description}, on the {cluster.description}"
        hub = deployment.deploy(self._stack, cluster, config)
        if hub.profiles_per_user:
            self.not_proven.append("profiles that Python hides from a user who is in no group")
        return hub
