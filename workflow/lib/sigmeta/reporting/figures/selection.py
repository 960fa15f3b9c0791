"""Which figures each kind of outcome has."""

from sigmeta.outcomes import BinaryOutcome, MulticlassOutcome, Outcome, Survival
from sigmeta.reporting.figures.calibration import build_calibration_figure_specs
from sigmeta.reporting.figures.chart import FigureSpec
from sigmeta.reporting.figures.classes import (
    build_binary_figure_specs,
    build_multiclass_figure_specs,
)
from sigmeta.reporting.figures.continuous import build_continuous_figure_specs
from sigmeta.reporting.figures.survival import build_survival_figure_specs


def select_outcome_figures(outcome: Outcome) -> dict[str, FigureSpec]:
    """Return the figures that are specific to `outcome`, by file name."""
    return _select_discrimination_figures(outcome) | build_calibration_figure_specs(outcome)


def _select_discrimination_figures(outcome: Outcome) -> dict[str, FigureSpec]:
    match outcome:
        case BinaryOutcome():
            return build_binary_figure_specs(outcome.classes)
        case MulticlassOutcome():
            return build_multiclass_figure_specs()
        case Survival():
            return build_survival_figure_specs(outcome)
    return build_continuous_figure_specs()
