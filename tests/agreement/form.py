"""Read the spawn form as its user does: what can be picked, and what each pick promises."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bs4 import BeautifulSoup, Tag

_COUNT = re.compile(r"\b(\d+) x ", re.IGNORECASE)
# The configs' models, and the real ones that a typo can make of them.
_MODEL = re.compile(r"\b(T4|A10|A100|A1000)\b", re.IGNORECASE)
_GPU = re.compile(r"\bGPU\b", re.IGNORECASE)
_NO_GPU = re.compile(r"\bCPU only\b", re.IGNORECASE)


@dataclass(frozen=True)
class Promise:
    """What a name says that the server has. None means that it does not say."""

    gpu: bool | None = None
    count: int | None = None
    model: str | None = None

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> "Promise":
        """The first text that gives a count or a model wins."""
        text = "\n".join(texts)
        count = _COUNT.search(text)
        model = _MODEL.search(text)
        if count or model or _GPU.search(text):
            return cls(True, int(count[1]) if count else None, model[1].upper() if model else None)
        return cls(gpu=False) if _NO_GPU.search(text) else cls()

    def is_kept_by(self, gpus: Sequence[str]) -> bool:
        """`gpus` has the name of each GPU that nvidia-smi lists."""
        if self.gpu is not None and self.gpu != bool(gpus):
            return False
        if self.count is not None and self.count != len(gpus):
            return False
        return self.model is None or all(self.model in re.split(r"\W", name) for name in gpus)


@dataclass(frozen=True)
class Variant:
    """A profile with one choice for each of its options."""

    slug: str
    name: str
    fields: dict[str, str]
    """What a browser submits for it."""
    promise: Promise


@dataclass(frozen=True)
class SpawnForm:
    action: str
    variants: list[Variant]


def read_form(html: str) -> SpawnForm | None:
    """Return the page's spawn form, or None if it has none."""
    form = BeautifulSoup(html, "html.parser").select_one("form#spawn_form")
    if form is None:
        return None
    # A browser submits the menus of every profile, not only those of the one that was picked.
    defaults = {
        menu["name"]: (menu.select_one("option[selected]") or menu.option)["value"]
        for menu in _menus(form)
    }
    variants = []
    for button in form.select("input[type=radio][name=profile]"):
        label = button.find_parent("label")
        title = _text(label.h3)
        menus = _menus(label)
        for choices in itertools.product(*(menu.select("option") for menu in menus)):
            fields = {**defaults, "profile": button["value"]}
            for menu, choice in zip(menus, choices, strict=True):
                fields[menu["name"]] = choice["value"]
            picked = [_text(choice) for choice in choices]
            promise = Promise.from_texts([*picked, title, _text(label.p)])
            variants.append(Variant(button["value"], " / ".join([title, *picked]), fields, promise))
    return SpawnForm(form["action"], variants)


def error_on(html: str) -> str:
    """Return the message that one of the hub's pages shows."""
    page = BeautifulSoup(html, "html.parser")
    shown = page.select_one(".spawn-error-msg, .error") or page.select_one(".container") or page
    return _text(shown)[:400]


def _menus(parent: Tag) -> list[Tag]:
    return [menu for menu in parent.select("select[name]") if menu.option]


def _text(tag: Tag | None) -> str:
    return " ".join(tag.get_text(" ").split()) if tag else ""
