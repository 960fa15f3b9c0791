"""Saved models: NumPy's .npz, with arrays and one JSON description. Nothing is unpickled."""

import json
import zlib
from dataclasses import fields, is_dataclass, replace
from typing import Any, Protocol
from zipfile import BadZipFile

import numpy as np

from sigmeta.model.predictor import Predictor
from sigmeta.model.stored_names import FORMAT_1_NAMES, STORED_TYPES
from sigmeta.scoring.alignment import RankAligner
from sigmeta.utils.arrays import Array
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_file_atomically

FORMAT_VERSION = 3
_MAX_BYTES = 2**31


class FittedEstimator(Protocol):
    """A fitted `SignatureModel`."""

    predictor_: Predictor


def save_model(model: Predictor | FittedEstimator, path: PathLike) -> None:
    """Save a model atomically, in the current format.

    Parameters
    ----------
    model : Predictor or SignatureModel
        A fitted model.
    path : str or path-like
        The .npz file to write. An existing file is replaced.
    """
    arrays: dict[str, Any] = {}
    type_names = {stored_class: name for name, (stored_class, _) in STORED_TYPES.items()}

    def encode_value(value: Any, name: str) -> Any:
        if is_dataclass(value):
            type_name = type_names[type(value)]
            field_names = {attribute: key for key, attribute in STORED_TYPES[type_name][1].items()}
            # An attribute without a stored name raises KeyError, so that none is dropped.
            values = {
                field_names[field.name]: getattr(value, field.name) for field in fields(value)
            }
            stored_fields = {
                key: encode_value(field_value, f"{name}.{key}")
                for key, field_value in values.items()
            }
            return {"type": type_name, "fields": stored_fields}
        if isinstance(value, np.ndarray):
            arrays[name] = value
            return {"array": name}
        return value

    description = encode_value(model if isinstance(model, Predictor) else model.predictor_, "model")
    with write_file_atomically(path) as partial, partial.open("wb") as stream:
        np.savez_compressed(
            stream, format_version=FORMAT_VERSION, description=json.dumps(description), **arrays
        )


def load_model(path: PathLike) -> Predictor:
    """Load a model of any released format.

    Parameters
    ----------
    path : str or path-like
        A .npz file from `save_model`, a study or `sigmeta anchor`.

    Returns
    -------
    Predictor
        The fitted model.

    Raises
    ------
    InputError
        If the file is unreadable, damaged, over 2 GB unpacked, or of a newer format.
    """
    try:
        with np.load(path) as stored:
            if (version := int(stored["format_version"])) > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in model format {version}, from a newer sigmeta; this one reads "
                    f"up to format {FORMAT_VERSION}. Upgrade sigmeta."
                )
            if sum(member.file_size for member in stored.zip.infolist()) > _MAX_BYTES:
                raise InputError(f"{path} unpacks to over 2 GB, so it is no sigmeta model.")
            model: Predictor = _decode_value(json.loads(str(stored["description"])), stored)
        if version == 1:
            model = _migrate_format_1(model)
        # Incompatible components fail here, rather than during a prediction.
        test_batch = model.aligner.align_samples(
            np.arange(2.0 * len(model.genes)).reshape(2, -1), 0
        )
        model.outcome.make_prediction_columns(
            model.calibrator.calibrate_scores(
                model.scorer.compute_scores(test_batch.Z, 0), test_batch
            )
        )
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise InputError(
            f"Cannot read the model {path}: {error.strerror}. Check the path."
        ) from None
    except (
        OSError,
        EOFError,
        BadZipFile,
        zlib.error,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
        MemoryError,  # an array header that claims a huge shape
    ):
        raise InputError(
            f"{path} is damaged, or is not a sigmeta model. "
            "Copy it again from results/<study>/models, or rerun the study."
        ) from None
    return model


def _migrate_format_1(model: Predictor) -> Predictor:
    """Convert a format 1 model. Score shrinkage is disabled, to reproduce its predictions."""
    aligner = model.aligner
    if isinstance(aligner, RankAligner):
        aligner = replace(aligner, contrast=aligner.contrast[None])
    return replace(model, aligner=aligner, shrinks_flagged_scores=False)


def _decode_value(value: Any, stored: dict[str, Array]) -> Any:
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return stored[value["array"]]
    stored_class, attributes = STORED_TYPES[FORMAT_1_NAMES.get(value["type"]) or value["type"]]
    arguments = {
        attributes[FORMAT_1_NAMES.get(key) or key]: _decode_value(field_value, stored)
        for key, field_value in value["fields"].items()
    }
    return stored_class(**arguments)
