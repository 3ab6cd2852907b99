import pytest

from gpu_conformance import redaction


@pytest.fixture(autouse=True)
def nothing_learned():
    redaction.forget()
    yield
    redaction.forget()
