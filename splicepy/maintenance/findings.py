"""What a check of the database found."""

from __future__ import annotations

from msgspec import Struct

MOST_FAULTS_NAMED = 100
MOST_NAMED_FOR_ONE_OBJECT = 10  # So that one ruined index does not hide the other faults.


class Findings(Struct):
    tables: int = 0
    indexes: int = 0
    rows: int = 0
    entries: int = 0
    fault_counts: dict[str, int] = {}  # By subject.
    faults: list[str] = []
    notes: list[str] = []  # What could not be verified.

    @property
    def fault_count(self) -> int:
        return sum(self.fault_counts.values())

    def fault(self, subject: str, problem: str) -> None:
        count = self.fault_counts[subject] = self.fault_counts.get(subject, 0) + 1
        if count <= MOST_NAMED_FOR_ONE_OBJECT and len(self.faults) < MOST_FAULTS_NAMED:
            self.faults.append(f"{subject}: {problem}")
