"""Covariates as columns of numbers, and a score that combines them with the genes'."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.utils.arrays import Array, Floats

_MAX_Z_SCORE = 4  # standard deviations


@dataclass(frozen=True)
class CovariateEncoder:
    """Encodes each numeric covariate, and each category level except the most frequent.

    Missing values and levels absent from training are imputed with the training mean.
    """

    fields: Array
    levels: Array  # "" for a number
    mean: Floats
    scale: Floats

    @classmethod
    def fit(cls, covariates: pd.DataFrame) -> Self:
        """Fit to float (numeric) and text (categorical) columns, with NaN for missing values."""
        pairs = [
            (name, level)
            for name, column in covariates.items()
            for level in ([""] if column.dtype.kind == "f" else _sort_levels_by_frequency(column))
        ]
        fields, levels = np.array(pairs, str).reshape(-1, 2).T
        raw = cls(fields, levels, np.zeros(len(pairs)), np.ones(len(pairs)))._encode_unscaled(
            covariates
        )
        standard_deviation = raw.std(ddof=0).to_numpy()
        return cls(
            fields,
            levels,
            raw.mean().fillna(0).to_numpy(),
            np.where(standard_deviation > 0, standard_deviation, 1),
        )

    @property
    def known_levels(self) -> dict[str, list[str]]:
        """Each covariate's levels. A number has none."""
        return {
            name: list(filter(None, self.levels[self.fields == name].tolist()))
            for name in dict.fromkeys(self.fields.tolist())
        }

    def transform(self, covariates: pd.DataFrame) -> Floats:
        """Return the standardised design matrix of `covariates`."""
        Z = np.nan_to_num((self._encode_unscaled(covariates).to_numpy() - self.mean) / self.scale)
        # Clip numeric covariates to limit extrapolation.
        Z = np.where(self.levels == "", Z.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), Z)
        return Z[:, (self.levels == "") | pd.Index(self.fields).duplicated()]

    def describe_anomalies(self, covariates: pd.DataFrame) -> list[str]:
        """Describe each sample's missing and outlying covariates."""
        raw = self._encode_unscaled(covariates).to_numpy()
        is_outlier = (abs(raw - self.mean) > _MAX_Z_SCORE * self.scale) & (self.levels == "")
        remarks = {
            "is not known, and was taken as average": np.isnan(raw),
            "is far from any in training": is_outlier,
        }
        return [
            " ".join(
                f"Its {name} {remark}."
                for remark, mask in remarks.items()
                for name in dict.fromkeys(self.fields[mask[row]])
            )
            for row in range(len(raw))
        ]

    def _encode_unscaled(self, covariates: pd.DataFrame) -> pd.DataFrame:
        known = self.known_levels
        columns = [
            (column == level).astype(float).where(column.isin(known[name])) if level else column
            for name, level in zip(self.fields, self.levels, strict=True)
            for column in [covariates[name]]
        ]
        return pd.DataFrame(dict(enumerate(columns)), covariates.index, dtype=float)


def _sort_levels_by_frequency(levels: pd.Series) -> list[str]:
    return (
        levels.value_counts()
        .sort_index()
        .sort_values(ascending=False, kind="stable")
        .index.tolist()
    )


@dataclass(frozen=True)
class CovariateModel:
    """A linear model of the encoded covariates and the gene scores."""

    encoder: CovariateEncoder
    slopes: Floats  # a row for each of the coding's columns, and then for each of the genes' scores
    intercept: Floats

    def combine_scores(self, scores: Floats, covariates: pd.DataFrame) -> Floats:
        design = np.column_stack([self.encoder.transform(covariates), make_score_design(scores)])
        return design @ self.slopes + self.intercept


def make_score_design(scores: Floats) -> Floats:
    """Return 2D scores. Multiclass scores are differences from the first class's."""
    return scores[:, None] if scores.ndim == 1 else scores[:, 1:] - scores[:, :1]
