"""CFG: the values have no mistake that `lint` calls an error."""

import pytest

from gpu_conformance.api import MUST, Variant, requirement
from gpu_conformance.plugin.linting import LintCheck

pytestmark = pytest.mark.config


@requirement("CFG-1", MUST, last=True)
def test_variant_has_no_lint_error(hub_variant: Variant, lint_check: LintCheck) -> None:
    """Lint finds no error in a variant's settings, other than one that its server disproves."""
    lint_check.check_variant(hub_variant)


@requirement("CFG-2", MUST, last=True)
def test_no_other_lint_error(lint_check: LintCheck) -> None:
    """Lint finds no error in the parts of the values that no variant is made from."""
    lint_check.check_rest()
