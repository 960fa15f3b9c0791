"""Evaluation of a saved model on a cohort with known outcomes, without refitting."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.covariates import read_new_covariates
from sigmeta.cohorts.merge import merge_cohorts
from sigmeta.cohorts.study import Study
from sigmeta.config.cohort import CohortConfig
from sigmeta.evaluation.audits.fields import audit_confounded_fields, audit_recorded_sex
from sigmeta.evaluation.audits.study import audit_duplicate_samples
from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.held_out import tabulate_batches
from sigmeta.evaluation.splits import FINAL_SPLIT_NAME, Split
from sigmeta.evaluation.summary import Scores
from sigmeta.evaluation.tables import SplitResult, gather_tables
from sigmeta.inference.known_outcomes import check_time_unit, check_value_unit
from sigmeta.model.predictor import Predictor
from sigmeta.scoring.fingerprints import FALSE_DISCOVERY_RATE, MIN_POWER, Fingerprints
from sigmeta.training.duplicates import link_duplicates
from sigmeta.utils.arrays import Ints
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list

TRAINING_SAMPLES_AUDIT = "Samples from training"


def score_cohort(model: Predictor, name: str, cohort: Cohort, entry: CohortConfig) -> Scores:
    """Evaluate `model`, reported as `name`, on `cohort` as a study's validation cohort.

    Samples of the patients that the model was trained on are excluded.
    """
    check_time_unit(cohort.samples, model.outcome)
    study = merge_cohorts([cohort], [entry], model.outcome, genes=model.genes.tolist())
    study, duplicates = link_duplicates(study)
    covariates = None
    if model.adjustment:
        covariates = read_new_covariates(study.fields, model.adjustment.encoder, entry)
        study = replace(study, covariates=covariates)
    elif entry.covariates:
        raise InputError("--covariates is set, but this model uses only genes. Remove it.")
    X = pd.DataFrame(study.X, columns=study.genes)
    assessment = model.assess_samples(X, None, cohort.scale_stated, covariates)
    replace(
        assessment, notes=assessment.notes.set_axis(study.samples["sample"])
    ).require_scored_sample()
    check_value_unit(study.samples[assessment.scored], assessment.scores[assessment.scored], model)

    is_seen, finding = _audit_training_samples(model, study)
    if is_seen[assessment.scored].all():
        raise InputError(
            f"Nothing is left to score. {finding.text} Use a cohort of other patients."
        )
    predictions = tabulate_batches(model, [("validation", assessment)])[~is_seen]
    result = SplitResult(
        name, FINAL_SPLIT_NAME, predictions, model.signature, pd.DataFrame(), model
    )
    split = Split(
        FINAL_SPLIT_NAME, np.empty(0, int), {"validation": study.get_role_rows("validation")}
    )
    tables = gather_tables([result], study, [split], [name], study.outcome)
    findings = [
        finding,
        audit_duplicate_samples(study, duplicates, study.outcome),
        audit_recorded_sex(study),
        audit_confounded_fields(study),
    ]
    return Scores.build_from_tables(study, tables, model, findings)


def _audit_training_samples(model: Predictor, study: Study) -> tuple[pd.Series, Finding]:
    """Return a mask of the samples whose patient is in training or the anchor, and the finding."""
    samples, (source, limitation) = study.samples, _find_source_cohorts(model, study)
    is_seen = samples["patient"].isin(samples["patient"][source >= 0])
    advice = "Check from your records that no training sample is among those scored."
    if is_seen.any():
        names = np.append(model.cohorts, "its anchor")[np.unique(source[source >= 0])]
        text = (
            f"The model was trained on {format_count(int(is_seen.sum()), 'sample')} of these, or "
            f"on their patients (in {format_list(names)}), and they were left out: "
            f"{format_list(samples['sample'][is_seen], len(samples))}. {limitation}"
        )
        return is_seen, Finding(TRAINING_SAMPLES_AUDIT, True, text.strip(), not limitation, advice)
    if limitation:
        return is_seen, Finding(TRAINING_SAMPLES_AUDIT, False, limitation, False, advice)
    text = (
        "No sample is one that the model was trained on, by a test of their fingerprints at a "
        f"nominal false discovery rate of {FALSE_DISCOVERY_RATE:.0%}."
    )
    return is_seen, Finding(TRAINING_SAMPLES_AUDIT, False, text)


def _find_source_cohorts(model: Predictor, study: Study) -> tuple[Ints, str]:
    """Return each sample's training cohort index or -1, and why some may have been missed.

    The anchor's index is `len(model.cohorts)`.
    """
    source, power = np.full(len(study.X), -1), 0.0
    anchor_seen = model.anchor.fingerprints if model.anchor else None
    is_current = isinstance(model.training_fingerprints, Fingerprints)
    # In a model of format 3, the anchor's fingerprints include training's.
    for fingerprints in (
        [anchor_seen or model.training_fingerprints]
        if is_current
        else [model.training_fingerprints, anchor_seen]
    ):
        if not fingerprints:
            continue
        if isinstance(fingerprints, Fingerprints):
            cohort, power = fingerprints.find_matches(study.X)
        else:
            cohort = fingerprints.find_cohorts(study.X)
        is_anchor = fingerprints is anchor_seen and not is_current
        source = np.where(cohort >= 0, len(model.cohorts) if is_anchor else cohort, source)
    if not is_current:
        return source, (
            "This model was trained before model format 3, and cannot recognise every changed "
            "copy of a training sample. Rerunning the study enables the test."
        )
    if power < MIN_POWER:
        return source, (
            f"With these genes and samples, the test has a power of {power:.0%} for changed copies "
            f"of training samples, and {MIN_POWER:.0%} is required."
        )
    return source, ""
