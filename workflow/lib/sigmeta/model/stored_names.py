"""The type and field names in a saved model, and the classes and attributes that they stand for.

Stored names are the file format and never change. To rename a class or an attribute, change only
the Python side of its entry. A new type or field takes a new `FORMAT_VERSION`, and a default value.
"""

from sigmeta.config.outcome import OperatingPoint
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import BinaryOutcome, Continuous, MulticlassOutcome, Survival
from sigmeta.scoring.adjustment import CovariateEncoder, CovariateModel
from sigmeta.scoring.alignment import AlignmentParameters, RankAligner, ZScoreAligner
from sigmeta.scoring.anchor_profile import AnchorProfile
from sigmeta.scoring.anchoring import Anchor, FixedAligner, OffsetCalibrator
from sigmeta.scoring.calibrators import CutoffCalibrator, LinearCalibrator, TemperatureCalibrator
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.scoring.fingerprints import Fingerprints
from sigmeta.scoring.format1 import Format1Mixture
from sigmeta.scoring.format2 import PairFingerprints
from sigmeta.scoring.intervals import RiskInterval, ValueInterval
from sigmeta.scoring.level_error import LevelError
from sigmeta.scoring.mixture import ClassMixture
from sigmeta.scoring.operating_point import OperatingCutoff
from sigmeta.scoring.risk_groups import RiskGroupLimits
from sigmeta.scoring.scorers import (
    LinearScorer,
    NeighbourScorer,
    QuadraticScorer,
    RescaledScorer,
)

# Stored type name: (class, {stored field name: attribute name})
STORED_TYPES: dict[str, tuple[type, dict[str, str]]] = {
    "Predictor": (
        Predictor,
        {
            "method": "method",
            "outcome": "outcome",
            "genes": "genes",
            "cohorts": "cohorts",
            "aligner": "aligner",
            "scorer": "scorer",
            "decision": "calibrator",
            "collapse": "collapse",
            "hedges": "shrinks_flagged_scores",
            "seen": "training_fingerprints",
            "adjustment": "adjustment",
            "anchor": "anchor",
            "provenance": "provenance",
        },
    ),
    "Fingerprints": (
        PairFingerprints,
        {"cohort": "cohort", "pairs": "pairs", "signs": "signs", "checksums": "checksums"},
    ),
    "ContrastFingerprints": (
        Fingerprints,
        {
            "gene_indices": "gene_indices",
            "contrast_genes": "contrast_genes",
            "contrast_weights": "contrast_weights",
            "cohort": "cohort",
            "signs": "signs",
            "checksums": "checksums",
            "mean": "mean",
            "scale": "scale",
            "quantiles": "quantiles",
        },
    ),
    "Adjustment": (
        CovariateModel,
        {"coding": "encoder", "slopes": "slopes", "intercept": "intercept"},
    ),
    "Coding": (
        CovariateEncoder,
        {"fields": "fields", "levels": "levels", "mean": "mean", "scale": "scale"},
    ),
    "Anchor": (
        Anchor,
        {
            "text": "text",
            "scale": "scale",
            "floor": "floor",
            "seen": "fingerprints",
            "profile": "profile",
        },
    ),
    "AnchorProfile": (
        AnchorProfile,
        {
            "mean": "mean",
            "scale": "scale",
            "outcome_basis": "outcome_basis",
            "dimension": "dimension",
            "sample_count": "sample_count",
            "max_value": "max_value",
        },
    ),
    "TwoClasses": (
        BinaryOutcome,
        {
            "classes": "classes",
            "centres": "centres",
            "operating_point": "operating_point",
            "prevalence": "prevalence",
            "operating_cutoff": "operating_cutoff",
        },
    ),
    "SeveralClasses": (MulticlassOutcome, {"classes": "classes", "centres": "centres"}),
    "Survival": (
        Survival,
        {
            "times": "times",
            "unit": "unit",
            "baseline": "baseline",
            "baseline_curve": "baseline_curve",
            "interval": "interval",
            "group_limits": "group_limits",
        },
    ),
    "Continuous": (Continuous, {"interval": "interval"}),
    "OperatingPoint": (OperatingPoint, {"metric": "metric", "rate": "rate"}),
    "OperatingCutoff": (
        OperatingCutoff,
        {
            "quantiles": "quantiles",
            "target": "target",
            "level_error": "level_error",
            "factor": "factor",
        },
    ),
    "LevelError": (
        LevelError,
        {
            "deviation": "deviation",
            "platform_deviation": "platform_deviation",
            "anchored_deviation": "anchored_deviation",
        },
    ),
    "ValueInterval": (
        ValueInterval,
        {
            "residual_margin": "residual_margin",
            "level_error": "level_error",
            "anchored_margin": "anchored_margin",
        },
    ),
    "RiskInterval": (
        RiskInterval,
        {
            "baseline_variances": "baseline_variances",
            "slope_variance": "slope_variance",
            "level_error": "level_error",
        },
    ),
    "RiskGroupLimits": (
        RiskGroupLimits,
        {
            "score_deviation": "score_deviation",
            "shift": "shift",
            "anchored_limits": "anchored_limits",
            "is_prognostic": "is_prognostic",
        },
    ),
    "Centring": (ZScoreAligner, {"mean": "mean", "scale": "scale"}),
    "Ranking": (
        RankAligner,
        {
            "midpoint": "midpoint",
            "scale": "scale",
            "sizes": "sizes",
            "contrast": "contrast",
            "offset": "offset",
        },
    ),
    "Referencing": (
        DeltaCtNormaliser,
        {
            "genes": "genes",
            "references": "references",
            "spread": "standard_deviation",
            "usual": "median_level",
            "drift": "max_deviation",
            "lowest": "undetected_level",
            "min_reference_level": "min_reference_level",
            "substitutes": "substitutes",
        },
    ),
    "Frozen": (FixedAligner, {"inner": "inner", "frame": "parameters", "distance": "distance"}),
    "Frame": (
        AlignmentParameters,
        {
            "centre": "centre",
            "scale": "scale",
            "targets": "targets",
            "levelled": "subtracts_median",
        },
    ),
    "LinearScorer": (LinearScorer, {"slopes": "slopes", "intercepts": "intercepts"}),
    "QuadraticScorer": (
        QuadraticScorer,
        {
            "genes": "genes",
            "linear": "linear",
            "quadratic": "quadratic",
            "constant": "constant",
            "importance": "importance",
        },
    ),
    "NeighbourScorer": (
        NeighbourScorer,
        {
            "genes": "genes",
            "points": "points",
            "labels": "labels",
            "neighbours": "neighbours",
            "importance": "importance",
            "coefficients": "coefficients",
        },
    ),
    "RescaledScorer": (RescaledScorer, {"scorer": "scorer", "unit": "unit"}),
    "Cutoff": (CutoffCalibrator, {"score": "score"}),
    "Line": (
        LinearCalibrator,
        {"slope": "slope", "intercepts": "intercepts", "middle": "batch_centred_mean"},
    ),
    "ClassMixture": (
        ClassMixture,
        {
            "axes": "axes",
            "centres": "centres",
            "shifts": "shift_covariance",
            "origins": "origins",
            "sharpness": "inverse_temperature",
        },
    ),
    "Mixture": (
        Format1Mixture,
        {
            "gap": "class_separation",
            "spread": "standard_deviation",
            "slope": "slope",
            "shift_scale": "shift_scale",
            "origins": "origins",
        },
    ),
    "Temperature": (TemperatureCalibrator, {"factor": "factor"}),
    "Shifted": (OffsetCalibrator, {"inner": "inner", "offset": "offset", "factor": "factor"}),
}

# Format 1's type and field names, and those that later formats store in their place.
FORMAT_1_NAMES = {
    "rule": "scorer",
    "LinearRule": "LinearScorer",
    "QuadraticRule": "QuadraticScorer",
    "NeighbourRule": "NeighbourScorer",
    "RescaledRule": "RescaledScorer",
}
