"""Parsing of TCGA barcodes: a patient ID followed by a sample type code."""

import re

import pandas as pd

from sigmeta.utils.text import MISSING_VALUE_TOKENS, normalise_value

_BARCODE = re.compile(r"tcga[-._](\w\w)[-._](\w{4})(?:[-._](\d\d)([a-z])?(?:[-._].*)?)?", re.I)
_SAMPLE_TYPE_BY_CODE = {"01": "primary tumour", "02": "recurrent tumour", "06": "metastasis"}


def list_barcode_prefixes(name: str) -> list[str]:
    """Return the vial, sample and patient prefixes that `name` has; [] for a non-barcode."""
    if not (match := _BARCODE.fullmatch(str(name).strip())):
        return []
    site, participant, type_code, vial = (part.upper() for part in match.groups(""))
    patient = f"TCGA-{site}-{participant}"
    return (
        [f"{patient}-{type_code}{vial}"] * bool(vial)
        + [f"{patient}-{type_code}"] * bool(type_code)
        + [patient]
    )


def get_patient_barcode(sample: str) -> str:
    """Return the patient barcode of `sample`, or `sample` itself if it is not a barcode."""
    return next(reversed(list_barcode_prefixes(sample)), sample)


def get_sample_type(sample: str) -> str:
    """Return the sample type encoded in the barcode `sample`, or "" if it has none."""
    type_code = (match := _BARCODE.fullmatch(sample.strip())) and match[3]
    if not type_code:
        return ""
    return _SAMPLE_TYPE_BY_CODE.get(
        type_code,
        "other tumour" if type_code < "10" else "normal" if type_code < "20" else "control",
    )


def merge_duplicate_rows(sheet: pd.DataFrame, id_column_index: int) -> pd.DataFrame:
    """Merge rows with equal IDs, joining distinct values with " | ".

    The GDC lists a patient once per treatment.
    """
    ids = sheet.iloc[:, id_column_index]
    if not ids.duplicated().any():
        return sheet
    numbered = sheet.set_axis(range(sheet.shape[1]), axis=1)
    merged = numbered.groupby(ids.to_numpy(), sort=False).transform("first")
    for column in numbered.columns[(merged != numbered).any()]:
        merged[column] = numbered[column].groupby(ids.to_numpy()).transform(_join_distinct_values)
    return merged.set_axis(sheet.columns, axis=1)[~ids.duplicated().to_numpy()]


def _join_distinct_values(cells: pd.Series) -> str:
    return " | ".join(
        dict.fromkeys(cell for cell in cells if normalise_value(cell) not in MISSING_VALUE_TOKENS)
    )
