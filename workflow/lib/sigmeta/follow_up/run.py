"""Dispatch of the configured follow-up analyses."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sigmeta.cohorts.study import Study
from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.study import StudyConfig
from sigmeta.evaluation.summary import Summary
from sigmeta.follow_up.alterations import summarise_alterations
from sigmeta.follow_up.cbioportal import read_profiles
from sigmeta.follow_up.clinical import analyse_grade, analyse_survival
from sigmeta.follow_up.enrichment import analyse_enrichment
from sigmeta.follow_up.result import FollowUpResult


def run_follow_up(
    name: str, summary: Summary, study: Study, source: Any, config: StudyConfig
) -> FollowUpResult:
    """Run the analysis `name` on `source`: gene sets, a cBioPortal study's path, or cohorts."""
    settings, signature = config.follow_up, summary.select_primary_rows(summary.tables.signature)
    if name == "enrichment":
        catalogue_sets = load_catalogue().gene_sets
        credits = [
            catalogue_sets[set_name].credit if set_name in catalogue_sets else Path(set_name).name
            for set_name in settings.gene_sets
        ]
        result = analyse_enrichment(
            summary.tables.signature,
            summary.primary_method,
            study.genes.tolist(),
            source,
            "; ".join(credits),
        )
    elif name == "alterations" and settings.alterations:
        genes = signature["gene"].head(settings.top_genes).tolist()
        result = summarise_alterations(read_profiles(source, genes, settings.alterations.panels))
    elif name == "grade" and settings.grade:
        result = analyse_grade(signature, settings.top_genes, source, settings.grade.levels)
    else:
        result = analyse_survival(summary.model, settings.top_genes, source)
    replaced = [text for key, text in settings.stand_in_for.items() if key == name]
    return replace(result, stand_in_for=next(iter(replaced), config.stand_in_for))
