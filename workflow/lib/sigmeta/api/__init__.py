"""The public Python API: the names that `sigmeta` exports."""

from sigmeta.api.meta_analysis import run_meta_analysis
from sigmeta.api.study import evaluate_cohorts
from sigmeta.cohorts.load import read_expression
from sigmeta.estimators.centroids import ShrunkenCentroids
from sigmeta.estimators.data_shared import (
    DataSharedCoxCV,
    DataSharedLogisticCV,
    DataSharedMultinomialCV,
    DataSharedRegressionCV,
    data_shared_path,
)
from sigmeta.estimators.discriminants import ScreenedDiscriminant
from sigmeta.estimators.gene_clusters import HybridClusters
from sigmeta.estimators.groups import (
    GroupBridgeCoxCV,
    GroupBridgeLogisticCV,
    GroupLassoCoxCV,
    GroupLassoLogisticCV,
)
from sigmeta.estimators.penalised_logistic import (
    HalfRidgeLogisticCV,
    MetaLassoLogisticCV,
    SparseGroupLogisticCV,
)
from sigmeta.estimators.stable import StableDataSharedLogisticCV
from sigmeta.exports.write import export
from sigmeta.inference.anchor import anchor
from sigmeta.inference.predict import predict
from sigmeta.model.serialisation import load_model, save_model
from sigmeta.preprocessing.normalisers.combat import ComBat
from sigmeta.preprocessing.normalisers.dwd import DWD
from sigmeta.preprocessing.normalisers.quantile import MedianRankScores, Quantile
from sigmeta.preprocessing.normalisers.xpn import XPN
from sigmeta.preprocessing.normalisers.zscore import ZScore
from sigmeta.training.signature import SignatureModel
from sigmeta.utils.errors import InputError

__all__ = [
    "DWD",
    "XPN",
    "ComBat",
    "DataSharedCoxCV",
    "DataSharedLogisticCV",
    "DataSharedMultinomialCV",
    "DataSharedRegressionCV",
    "GroupBridgeCoxCV",
    "GroupBridgeLogisticCV",
    "GroupLassoCoxCV",
    "GroupLassoLogisticCV",
    "HalfRidgeLogisticCV",
    "HybridClusters",
    "InputError",
    "MedianRankScores",
    "MetaLassoLogisticCV",
    "Quantile",
    "ScreenedDiscriminant",
    "ShrunkenCentroids",
    "SignatureModel",
    "SparseGroupLogisticCV",
    "StableDataSharedLogisticCV",
    "ZScore",
    "anchor",
    "data_shared_path",
    "evaluate_cohorts",
    "export",
    "load_model",
    "predict",
    "read_expression",
    "run_meta_analysis",
    "save_model",
]
