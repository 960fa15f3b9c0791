"""How often the signature's genes are mutated, amplified or deleted in a set of tumours."""

import pandas as pd

from sigmeta.follow_up.cbioportal import Profiles
from sigmeta.follow_up.result import EMPTY_SIGNATURE_TEXT, FollowUpResult


def summarise_alterations(profiles: Profiles) -> FollowUpResult:
    """Count altered patients per gene. A patient is altered if any of their samples is."""

    def aggregate_by_patient(flags: pd.DataFrame) -> pd.DataFrame:
        return flags.groupby(profiles.patient).any()

    flags_by_kind = {
        "mutated": aggregate_by_patient(profiles.mutated == 1),
        "amplified": aggregate_by_patient(profiles.copies == 2),
        "deleted": aggregate_by_patient(profiles.copies == -2),
        "profiled_for_mutations": aggregate_by_patient(profiles.mutated.notna()),
        "profiled_for_copy_number": aggregate_by_patient(profiles.copies.notna()),
    }
    flags_by_kind["altered"] = (
        flags_by_kind["mutated"] | flags_by_kind["amplified"] | flags_by_kind["deleted"]
    )
    flags_by_kind["profiled"] = (
        flags_by_kind["profiled_for_mutations"] | flags_by_kind["profiled_for_copy_number"]
    )
    table = pd.DataFrame(
        {name: flags.assign(any=flags.any(axis=1)).sum() for name, flags in flags_by_kind.items()}
    )
    table["share_altered"] = table["altered"] / table["profiled"]
    table = table.rename_axis("gene").reset_index()
    if profiles.mutated.columns.empty:
        return FollowUpResult(table[:0], EMPTY_SIGNATURE_TEXT)

    overall = table.iloc[-1]
    text = (
        f"In {profiles.name}, {overall['altered']:,} of {overall['profiled']:,} profiled patients "
        f"have an alteration in one of the top genes; {overall['profiled_for_copy_number']:,} have "
        "copy numbers for any of them."
    )
    if profiles.unknown_panels:
        text += (
            " Mutation coverage is unknown, because the gene lists of the panels "
            f"{', '.join(profiles.unknown_panels)} "
            "were not given. Their samples are counted as profiled, so the shares may be too low."
        )
    caveat = "Mutation coverage is unknown, so shares may be too low." * bool(
        profiles.unknown_panels
    )
    return FollowUpResult(table, text, caveat=caveat, detail=flags_by_kind)
