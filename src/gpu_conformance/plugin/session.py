"""Connect the runner to the pytest session: open the target, order the tests, and clean up."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from gpu_conformance import bundled
from gpu_conformance.concurrency import signals
from gpu_conformance.config.profiles import expectations
from gpu_conformance.errors import UsageError
from gpu_conformance.model.facts import TITLES
from gpu_conformance.model.variant import Variant
from gpu_conformance.plugin.items import (
    PERSONA_FIXTURE,
    VARIANT_FIXTURE,
    Needs,
    Stage,
    get_notebook,
    get_persona,
    get_requirement,
    get_stage,
    get_variant,
    runs_without_a_hub,
    takes,
)
from gpu_conformance.plugin.watchdog import Watchdog
from gpu_conformance.reports import debug_log, folder
from gpu_conformance.runner.probing import Work
from gpu_conformance.runner.runner import Runner
from gpu_conformance.targets.factory import create_target
from gpu_conformance.targets.inputs import Inputs

KEY = pytest.StashKey["Session"]()
# Tests that take one of these fixtures run only with its setting.
_ASKED_FOR_BY = {
    "upgraded": "upgrade_from",
    "rehearsal": "users",
    "scale_down": "scale_down",
    "every_node": "every_node",
}


class Session:
    """The pytest hooks that drive a run."""

    def __init__(self, config: pytest.Config, inputs: Inputs) -> None:
        self.target = create_target(inputs)
        self.runner = Runner(self.target)
        self.needs = Needs(())
        self._stack = ExitStack()
        config.add_cleanup(self._stack.close)
        self._stack.enter_context(signals.interruptible())
        self.watchdog = Watchdog(self.target.check)
        self._stack.callback(self.close)

    def shield_from_signals(self) -> None:
        """Let no signal interrupt pytest from here on."""
        self._stack.enter_context(signals.shielded())

    def close(self) -> None:
        """Remove everything that the run created. From here on, no signal interrupts pytest.

        Raise ConformanceError if something could not be removed.
        """
        self.shield_from_signals()
        self.watchdog.close()
        self.runner.close()

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Put our `sys.unraisablehook` back over pytest's, so that no Ctrl-C is lost."""
        stack = ExitStack()
        session.config.add_cleanup(stack.close)
        stack.enter_context(signals.catching_swallowed())

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Open the target before collecting, because only the running hub knows its profiles.

        First lock the report folder, remove the earlier run's output, and start the debug log.
        """
        try:
            self._stack.enter_context(folder.claim(self.target.settings.report_dir))
            self._stack.enter_context(debug_log.writing_to(self.target.settings.report_dir))
            self.runner.open()
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Drop the tests that no variant or persona fits, and those whose setting was not given."""
        self.needs = Needs(items)
        settings = self.target.settings
        unasked = [name for name, key in _ASKED_FOR_BY.items() if not getattr(settings, key)]
        items[:] = [
            item
            for item in items
            if (get_variant(item) or not takes(item, VARIANT_FIXTURE))
            and (get_persona(item) or not takes(item, PERSONA_FIXTURE))
            and not any(takes(item, name) for name in unasked)
        ]
        if self.target.interpreter:
            items[:] = [item for item in items if runs_without_a_hub(item)]
        for item in items:
            if takes(item, "journeys"):
                item.add_marker("journey")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Sort the tests so that one spawn serves all of a variant's, whatever --ff has done.

        Then tell the runner which probes and notebooks each variant's tests will need.
        """
        position = {variant: index for index, variant in enumerate(self.runner.variants_in_order())}

        def order(item: pytest.Item) -> tuple[int, ...]:
            variant, requirement = get_variant(item), get_requirement(item)
            is_teams = not item.path.is_relative_to(bundled.SUITES)
            place = position[variant] if variant else -1
            when = requirement.stops_server, requirement.last, is_teams
            # The count of prerequisites sorts a requirement after each of its prerequisites.
            return get_stage(item), place, *when, len(self.needs.all(requirement.id))

        session.items.sort(key=order)
        plan: dict[Variant, list[Work]] = {}
        for item in session.items:
            if (variant := get_variant(item)) and takes(item, "server"):
                plan.setdefault(variant, []).extend(self._work(item, variant))
        self.runner.plan = plan

    def _work(self, item: pytest.Item, variant: Variant) -> list[Work]:
        """Return what can run ahead of a test.

        A team's own test may take a notebook and not run it, so only ours start one ahead.
        """
        expected = expectations.from_settings(variant, self.target.settings)
        probes = get_requirement(item).probes
        work: list[Work] = [
            name for name in probes if name not in TITLES or expected.includes(name)
        ]
        notebook = get_notebook(item) if item.path.is_relative_to(bundled.SUITES) else None
        may_be_simulated = self.target.has_simulated_gpus or self.target.settings.allow_simulated
        if notebook and not (notebook.real_only and may_be_simulated):
            work.append(notebook)
        return work

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, None, None]:
        """Release a variant's server after its last test, unless that is the run's last test."""
        try:
            yield
        finally:
            variant = get_variant(item) if get_stage(item) is Stage.VARIANTS else None
            if variant and nextitem:
                is_done = (
                    get_variant(nextitem) is not variant or get_stage(nextitem) > Stage.VARIANTS
                )
                if is_done:
                    self.runner.release(variant)
