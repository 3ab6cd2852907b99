"""The pytest plugin. It adds the options, and joins a session only when there is a target.

PYTEST_DONT_REWRITE: the shim imports this package before it registers it.
"""

from pathlib import Path

import pytest

from gpu_conformance import bundled, inputs, scope
from gpu_conformance.errors import UsageError
from gpu_conformance.plugin import options

_NO_TARGET = "the requirements need a target: add --cluster kind"


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "gpu_requirement: set by gpu_conformance.api.requirement")
    if config.option.help or config.option.version:
        return
    try:
        settings = options.read(config)
        if settings.cluster:
            inputs.check(settings)
    except UsageError as error:
        raise pytest.UsageError(str(error)) from None
    if not settings.cluster:
        if scope.is_run_command():
            raise pytest.UsageError(_NO_TARGET)
        return
    if config.getoption("numprocesses", None) or config.getoption("tx", None):
        raise pytest.UsageError("pytest-xdist would multiply the GPUs in use: run without -n")
    config.args = _with_suites(config)

    # Imported here, so that --help and mistakes do not wait for Kubernetes and papermill.
    from gpu_conformance.plugin import console, fixtures, outcomes, reporting, session

    config.pluginmanager.register(console.Console(config))
    run = session.Session(config, settings)
    recorder = outcomes.Outcomes(run)
    config.stash[session.KEY] = run
    for plugin in (fixtures, run, recorder, reporting.Reporting(run, recorder)):
        config.pluginmanager.register(plugin)


def _with_suites(config: pytest.Config) -> list[str]:
    """A team's paths run beside the suites. Only a path into the suites narrows them."""
    named = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    paths = [Path(arg.partition("::")[0]) for arg in named]
    for path in paths:
        if not path.exists() and not config.option.pyargs:
            raise pytest.UsageError(f"file or directory not found: {path}")
    narrowed = any(path.resolve().is_relative_to(bundled.SUITES) for path in paths)
    return named if narrowed else [str(bundled.SUITES), *named]


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    has_target = config.pluginmanager.has_plugin(f"{__name__}.fixtures")
    if not has_target and any(item.get_closest_marker("gpu_requirement") for item in items):
        raise pytest.UsageError(_NO_TARGET)
