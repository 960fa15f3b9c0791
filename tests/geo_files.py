"""Factories for small files in GEO's formats, and a helper that loads them."""

import gzip

import numpy as np
import pandas as pd

from sigmeta.cohorts.load import load_cohorts
from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.config.outcome import OutcomeConfig
from sigmeta.outcomes import make_outcome
from sigmeta.sources.fetch import CohortFiles, fetch_cohort

CLASSES = ["normal", "tumour"]


def make_log_values(rows=12, samples=6, first=1, seed=0, row_name="GENE{}"):
    """Rows by samples, as most files have them."""
    values = np.random.default_rng(seed).uniform(3, 14, (rows, samples)).round(4)
    index = pd.Index([row_name.format(i + 10) for i in range(rows)], name="gene")
    return pd.DataFrame(values, index, [f"GSM{first + i}" for i in range(samples)])


def make_probe_values(**options):
    return make_log_values(row_name="{}_at", **options)


def make_alternating_labels(values):
    return [CLASSES[i % 2] for i in range(values.shape[1])]


def format_series_matrix(values, lines=None, platform="GPL1", series=(), kind="RNA"):
    """`lines` are pairs of a sample line's name and its cells."""
    size = values.shape[1]
    lines = lines or [
        ("characteristics_ch1", [f"label: {name}" for name in make_alternating_labels(values)])
    ]
    metadata_lines = [("geo_accession", values.columns), ("type", [kind] * size), *lines]

    def format_quoted_line(first, cells):
        return "\t".join([first, *(f'"{cell}"' for cell in cells)])

    text = [
        format_quoted_line("!Series_title", ["A series"]),
        *(
            format_quoted_line(f"!Series_{name}", [cell])
            for name, cell in series or [("platform_id", platform)]
        ),
        "",
        *(format_quoted_line(f"!Sample_{name}", cells) for name, cells in metadata_lines),
        format_quoted_line("!Sample_platform_id", [platform] * size),
        "!series_matrix_table_begin",
        format_quoted_line('"ID_REF"', values.columns),
        *(
            "\t".join([f'"{name}"', *("null" if np.isnan(v) else str(v) for v in row)])
            for name, row in zip(values.index, values.to_numpy(), strict=True)
        ),
        "!series_matrix_table_end\n",
    ]
    return "\n".join(text)


def format_platform_file(probes, platform="GPL1", **columns):
    columns = columns or {"Gene Symbol": [f"GENE{probe.removesuffix('_at')}" for probe in probes]}
    rows = map("\t".join, [["ID", *columns], *zip(probes, *columns.values(), strict=True)])
    table = "\n".join(rows)
    return f"^PLATFORM = {platform}\n!platform_table_begin\n{table}\n!platform_table_end\n"


def format_family_file(**platforms):
    """A family SOFT file of each platform's values. Samples list their rows in different orders."""
    listed = "".join(f"!Series_sample_id = {s}\n" for v in platforms.values() for s in v)
    text = f"^DATABASE = GeoMiame\n^SERIES = GSE1\n{listed}"
    text += "".join(format_platform_file(values.index, name) for name, values in platforms.items())
    for platform, values in platforms.items():
        for position, (sample, label) in enumerate(
            zip(values, make_alternating_labels(values), strict=True)
        ):
            column = values[sample].sample(frac=1, random_state=position // 2)
            rows = "".join(f"{probe}\tP\t{value}\n" for probe, value in column.items())
            text += (
                f"^SAMPLE = {sample}\n!Sample_type = RNA\n!Sample_platform_id = {platform}\n"
                f"!Sample_characteristics_ch1 = label: {label}\n"
                f"!Sample_data_row_count = {len(values)}\n"
                f"!sample_table_begin\nID_REF\tABS_CALL\tVALUE\n{rows}!sample_table_end\n"
            )
    return text


def format_sample_sheet(values):
    return pd.DataFrame(
        {"sample": values.columns, "label": make_alternating_labels(values)}
    ).to_csv(index=False)


def compress_text(text):
    return gzip.compress(text.encode(), mtime=0)


def save_file(path, content):
    if isinstance(content, str):
        content = compress_text(content) if path.suffix == ".gz" else content.encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def load_cohort_entry(directory, collapse="mean", **entry):
    """The cohorts of a config entry, with `directory` as the mirror and base directory."""
    for key in {"expression", "samples", "annotation"} & entry.keys():
        entry[key] = str(directory / entry[key])
    classes = entry.pop("classes", [] if "value_field" in entry else CLASSES)
    cohort = CohortConfig(name="c", **entry)
    sources = Sources(mirror=[str(directory)], offline=True)
    stored = fetch_cohort(cohort, sources, directory / "cache", collapse).model_dump_json()
    return load_cohorts(
        cohort,
        CohortFiles.model_validate_json(stored),
        make_outcome(OutcomeConfig.build_from_keys(classes, [cohort])),
        collapse,
    )


def assert_transposed_close(actual, expected):
    """`actual` has samples in rows, and `expected` has them in columns."""
    assert list(actual.index) == list(expected.columns)
    assert list(actual.columns) == list(expected.index)
    np.testing.assert_allclose(actual.to_numpy(), expected.to_numpy().T, rtol=1e-12)
