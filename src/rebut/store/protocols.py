"""What the engine needs of a store."""

from typing import Protocol


class Leases(Protocol):
    def is_leased(self, debate: str, seat: str) -> bool: ...
