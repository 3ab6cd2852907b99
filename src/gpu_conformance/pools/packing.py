"""How many like pods a node takes."""

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction

PODS = "pods"
KUBELET_PODS = 110


def seats(
    requests: Mapping[str, Decimal], allocatable: Mapping[str, Decimal]
) -> tuple[int, list[str]]:
    """How many such pods an empty node takes, and the resources that allow no more.

    A device that the node does not list is absent. Any other amount is unknown, and no limit.

    >>> node = {"cpu": Decimal(10), "nvidia.com/gpu": Decimal(8)}
    >>> seats({"cpu": Decimal(2), "nvidia.com/gpu": Decimal(1)}, node)
    (5, ['cpu'])
    """
    room = {
        name: Fraction(allocatable.get(name, 0)) // Fraction(amount)
        for name, amount in requests.items()
        if amount > 0 and (name in allocatable or "/" in name)
    }
    room[PODS] = int(allocatable.get(PODS, KUBELET_PODS))
    fewest = min(room.values())
    return fewest, sorted(name for name, count in room.items() if count == fewest)
