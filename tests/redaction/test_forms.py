"""A learned secret is hidden in each form that a program would print it in."""

import base64
import html
import itertools
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, quote_plus

import pytest

from gpu_conformance import redaction
from gpu_conformance.redaction import HIDDEN

ALPHABETS = (string.hexdigits[:16], string.ascii_letters, string.printable[:94] + "é☃")
FORMS = {
    "plain": str,
    "quoted": lambda secret: quote(secret, ""),
    "path": quote,
    "form": quote_plus,
    "json": lambda secret: json.dumps(secret)[1:-1],
    "json twice": lambda secret: json.dumps(json.dumps(secret)[1:-1])[1:-1],
    "repr": lambda secret: repr(secret)[1:-1],
    "bytes": lambda secret: repr(secret.encode())[2:-1],
    "html": html.escape,
    "base64": lambda secret: base64.b64encode(secret.encode()).decode(),
}


def learned(seed, shortest=8):
    chance = random.Random(seed)
    for _ in range(12):
        letters = chance.choices(chance.choice(ALPHABETS), k=chance.randint(shortest, 40))
        redaction.learn(secret := "".join(letters))
        yield secret, " " * chance.randrange(5), chance


@pytest.mark.parametrize("form", FORMS)
def test_only_the_secret_goes(form):
    for secret, margin, _ in learned(form):
        shown = redaction.text(f"{margin}got {FORMS[form](secret)} from the hub")
        assert shown == f"{margin}got {HIDDEN} from the hub", secret


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
def test_base64_at_any_alignment(encode):
    for secret, margin, chance in learned(1, 16):
        for shift in range(3):
            before = chance.randbytes(30 + shift)
            shown = redaction.text(margin + encode(before + secret.encode() + bytes(30)).decode())
            assert shown.startswith(margin + encode(before[:30]).decode().strip())
            left = len("".join(shown.replace(HIDDEN, "").split()))
            # What is around the secret, and at a line's break a part too short to know.
            assert left <= 86 + (10 if encode is base64.encodebytes else 0), secret


def test_a_secret_that_was_cut():
    for secret, margin, chance in learned(2, 30):
        head, tail = secret[: chance.randint(11, 29)], secret[-chance.randint(11, 29) :]
        assert redaction.text(f"{margin}{head}... ...{tail}") == f"{margin}{HIDDEN}... ...{HIDDEN}"


def test_a_secret_in_pieces():
    for secret, _, chance in learned(3):
        cuts = [0, *sorted(chance.choices(range(len(secret)), k=3)), len(secret)]
        parts = [secret[start:end] for start, end in itertools.pairwise(cuts)]
        shown = redaction.pieces(["one ", *parts, " two"])
        assert (len(shown), "".join(shown)) == (6, f"one {HIDDEN} two")
        assert redaction.text("\x1b[31m".join(parts)).replace("\x1b[31m", "") == HIDDEN


def test_the_words_of_a_passphrase_go_only_where_it_was_cut():
    redaction.learn("north-campus-hub-opens-sesame")
    assert redaction.text("in north-campus-hub") == "in north-campus-hub"
    assert redaction.text("north-campus-hub-op") == HIDDEN
    assert redaction.text("north-campus-hub...") == f"{HIDDEN}..."


def test_secrets_that_overlap_or_repeat():
    for secret in ("k3J9x-a8Fq2-Zp0L7", "Zp0L7-m4Tt6-Qw1e5", "zq" * 16):
        redaction.learn(secret)
    assert redaction.text(f"k3J9x-a8Fq2-Zp0L7-m4Tt6-Qw1e5 {'zq' * 16}") == f"{HIDDEN} {HIDDEN}"


def test_threads_learn_and_hide_at_once():
    def hide(seed):
        redaction.learn(token := random.Random(seed).randbytes(16).hex())
        return redaction.text(f"as {token}")

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(hide, range(32))) == {f"as {HIDDEN}"}
