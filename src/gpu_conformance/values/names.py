"""Whether the names and descriptions of a profile and its choices lead a user to expect a GPU."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

_GPU = re.compile(
    r"gpu|nvidia|\bmig \dg\.|(\b|(?<=\dx))"
    r"([tl]4|a10g?|a[34]0|a[456]000|[ahvp]100|g?[hb]200|l40s?|k80|rtx ?\d{4}|mi[23]\d\dx?)\b"
)
_WITHOUT = "no|non|not|without|w/o|zero|sans|ohne|keine?|sin|sem|senza|zonder|geen|ut[ae]n|bez|без"
_NO_GPU = re.compile(
    rf"\b({_WITHOUT}) ?((a|any|using|dedicated|nvidia) )*gpus?\b|[无無不][含带]? ?gpu"
    # A count of none, but not the end of a version such as 2.0.
    r"|(?<![\w.])(?<!\d[ ,])0 ?x? ?(nvidia )?gpus?\b|\bgpus? ?[:=x\u00d7] ?0\b(?![.,]\d)"
    r"|gpu ?(less\b|free\b|なし|無し|없음)|\bgpus?:? (none|no|0|off)\)?$"
    r"|\bgpus?:? (disabled|not (included|available|needed))|\bcpu only\b|^cpu$"
)
# CPU as the kind of machine, and not as a size: "Data (CPU)", but not "4 CPU" or "CPU: 4".
_CPU_KIND = re.compile(r"\(cpu[,)]|^cpu\b(?!\W*\d)|(torch|tensorflow|jax) cpu$")
_OPEN = re.compile(r"optional|\b(or|and|/) ?[cg]pu|[cg]pu ?(or|and|/)")
_DECLINES = re.compile(r"^(none|no|0|off|false)$")
# A GPU that is somewhere else, or for another time: "Data prep before GPU jobs".
_OTHER_GPUS = re.compile(
    r"\b(before|after|prior to|ahead of|instead of|waiting for|submit\w*|launch(es|ing|er)|remote"
    r"|prep\w* (\w+ )?for|clients? (for|of|to)|about|connects? to)\b.*(gpu|nvidia)"
    r"|\bgpus? (\w+ )?(clients?|launcher|submi\w+|prep\w*|see)\b"
)
# Software for GPUs, which runs without one too: "GPU-ready image".
_SOFTWARE = re.compile(
    r"\b(gpu|nvidia)( gpu)? (ready|capable|compatible|images?|drivers?|librar\w+|tool\w*|docs)\b"
)
# A sentence that compares, advises, denies or speaks of the cluster is no promise.
_NOT_A_STATEMENT = re.compile(
    r"\b(than|instead|unless|if|when|see|pick|choose|select|switch|ask|contact|other|another|same"
    r"|up to|at most|max|maximum|like|similar|equivalent|comparable|soon|was|were|formerly|later"
    r"|replac\w+|not|no|without|cannot|needs?|optional\w*|may|can|profiles?|cluster|pools?|total"
    r"|workers?|per (node|group|team))\b|n't"
)
_GIVES = re.compile(
    r"(^|[(,:+]|\b(with|and|has|have|includes?|including|provides?|gives?( you)?|gets?|access to"
    r"|on|plus|uses|using|powered by|backed by)\b) ?~?"
    r"((an?|one|two|three|four|eight|single|dual|dedicated|shared|full|whole|tesla|your|own"
    rf"|[\d./]+ ?[x\u00d7]?) ?)*({_GPU.pattern})"
)


def promise(
    profile: Sequence[str], choices: Sequence[str], descriptions: Sequence[str] = ()
) -> bool | None:
    """Return True if the form offers a GPU, False if it offers none, and None if it does not say.

    The names come first. A description counts only where they say nothing.
    """
    if _any(_NO_GPU, [*profile, *choices]):
        return False
    if any(map(_names_a_gpu, [*profile, *choices])):
        return True
    if _any(_CPU_KIND, profile):
        return False
    return True if any(map(_describes_a_gpu, descriptions)) else None


def mentions_a_gpu(texts: Sequence[str]) -> bool:
    """Tell whether these names speak of a GPU, even if they promise none."""
    return _any(_GPU, texts) and not _any(_NO_GPU, texts)


def is_about_other_gpus(text: str) -> bool:
    return _any(_OTHER_GPUS, [text])


@lru_cache(maxsize=4096)
def statements(text: str) -> tuple[str, ...]:
    """Return the sentences of a text that plainly say what a server has, in lower case."""
    sentences = re.split(r"[.!?](?:\s|$)|[;|\n]|<[^<>]*>", text.lower())
    return tuple(
        " ".join(sentence.split())
        for sentence in sentences
        if not (_NOT_A_STATEMENT.search(sentence) or is_about_other_gpus(sentence))
    )


def _names_a_gpu(name: str) -> bool:
    points_elsewhere = _any(_CPU_KIND, [name]) and not statements(name)
    if points_elsewhere or is_about_other_gpus(name):
        return False
    return bool(_GPU.search(_SOFTWARE.sub("", _plain(name))))


def _describes_a_gpu(description: str) -> bool:
    if _any(_NO_GPU, [description]) or _any(_OPEN, [description]):
        return False
    return any(_GIVES.search(_SOFTWARE.sub("", _plain(each))) for each in statements(description))


def leave_it_open(profile: Sequence[str], choices: Sequence[str]) -> bool:
    """Whether a profile that has choices both with and without a GPU means to."""
    return _any(_OPEN, profile) or _any(_DECLINES, choices) or _any(_CPU_KIND, choices)


def of(holder: Mapping[str, object], key: object = None) -> list[str]:
    """The names of a profile, or of the choice that has this key."""
    given = (holder.get("slug") if key is None else key, holder.get("display_name"))
    if is_about_other_gpus(str(given[1])):
        return [str(given[1])]  # Its slug is only a short form of the same words.
    return [str(name) for name in given if name]


def description(holder: Mapping[str, object]) -> str:
    return str(holder.get("description") or "")


def _any(pattern: re.Pattern[str], texts: Sequence[str]) -> bool:
    return any(pattern.search(_plain(text)) for text in texts)


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text.lower()).strip()
