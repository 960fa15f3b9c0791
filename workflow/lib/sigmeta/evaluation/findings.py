"""The result of an audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from sigmeta.utils.display_labels import format_conjunction


@dataclass(frozen=True)
class Finding:
    """An audit's name and message, and whether it is a warning."""

    audit: str
    is_warning: bool
    text: str
    is_applied: bool = True  # if False, the audit has neither passed nor failed
    advice: str = ""  # the action that a warning calls for; the report never abbreviates it

    @property
    def message(self) -> str:
        """`text` followed by `advice`."""
        return f"{self.text} {self.advice}".strip()

    @classmethod
    def report_not_applied(cls, audit: str, reason: str) -> Self:
        """Return the finding of an audit that could not be applied, for `reason`."""
        return cls(audit, False, reason, False)

    @classmethod
    def report_no_detection(
        cls, audit: str, text: str, has_power: Mapping[str, bool], limitation: str
    ) -> Self:
        """Return the finding of an audit that detected nothing.

        `has_power` tells, for each cohort, whether the problem would have been detected there, and
        `limitation` is the reason where not. With power in no cohort, the audit is not applied.
        """
        if not (unchecked := [name for name, is_checked in has_power.items() if not is_checked]):
            return cls(audit, False, text)
        caveat = f"It could not be checked in {format_conjunction(unchecked)}: {limitation}."
        if len(unchecked) == len(has_power):
            return cls.report_not_applied(audit, caveat)
        return cls(audit, False, f"{text} {caveat}")


def tabulate_findings(findings: Sequence[Finding]) -> pd.DataFrame:
    """Return the table audits.tsv, whose column names are independent of the field names."""
    return pd.DataFrame(
        {
            "audit": [finding.audit for finding in findings],
            "worrying": [finding.is_warning for finding in findings],
            "text": [finding.message for finding in findings],
            "applied": [finding.is_applied for finding in findings],
        }
    )
