import pytest
import typer
import yaml
from typer.testing import CliRunner

from sigmeta.cli.inspect import inspect
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    format_family_file,
    format_platform_file,
    format_sample_sheet,
    format_series_matrix,
    load_cohort_entry,
    make_probe_values,
    save_file,
)

VALUES = make_probe_values()
LONG = 'tumour [bold]"stage: 2"[/bold] ' + "very " * 40 + "long"
LINES = [("characteristics_ch1", [f"state: {state}" for state in [LONG, "healthy"] * 3])]


def run_inspect(*arguments):
    app = typer.Typer()
    app.command()(inspect)
    return (
        CliRunner().invoke(app, [*map(str, arguments), "--offline"], catch_exceptions=False).output
    )


@pytest.mark.parametrize("by_accession", [True, False])
def test_output_has_untruncated_values_and_loadable_entry(tmp_path, by_accession):
    path = save_file(tmp_path / "GSE1_series_matrix.txt.gz", format_series_matrix(2**VALUES, LINES))
    output = run_inspect("gse1", "--mirror", tmp_path) if by_accession else run_inspect(path)
    for expected in ["Platform: GPL1", "6 samples and 12 rows", "Scale: linear, because"]:
        assert expected in output
    assert f"state\n      3  {LONG}\n      3  healthy\n" in output

    [entry] = yaml.safe_load(output[output.index("  - name") :])
    assert entry.pop("name") == "GSE1"
    [cohort] = load_cohort_entry(tmp_path, "none", classes=["control", "case"], **entry)
    assert list(cohort.samples["label"]) == ["case", "control"] * 3


def test_likely_label_fields_are_listed_first_and_others_take_one_line(tmp_path):
    path = save_file(
        tmp_path / "sheet.csv",
        "sample,tube,site,tissue,state\n"
        + "".join(f"S{n},t{n},{'xyz'[n % 3]},gut,{('ill', 'healthy')[n % 2]}\n" for n in range(21)),
    )
    assert run_inspect(path).split("\n\n")[1:] == [
        "state\n     11  ill\n     10  healthy",
        "site\n      7  x\n      7  y\n      7  z",
        "tube: all differ, as 't0', 't10', 't20'\ntissue: all are 'gut'\n",
    ]


def test_series_without_values_shows_fields_and_next_step(tmp_path):
    output = run_inspect(
        save_file(tmp_path / "m.txt", format_series_matrix(VALUES[:0], LINES, kind="SRA"))
    )
    for expected in ["RNA-seq", "3  healthy", "expression: counts.tsv.gz", "samples: "]:
        assert expected in output


def test_every_platform_is_shown_unless_one_is_chosen(tmp_path):
    path = save_file(
        tmp_path / "f.soft", format_family_file(GPL1=VALUES, GPL2=make_probe_values(first=20))
    )
    assert run_inspect(path).count("Platform: ") == 2
    chosen = run_inspect(path, "--platform", "gpl2")
    assert "GPL1" not in chosen and "platform: GPL2" in chosen


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (VALUES.to_csv(), "Scale: log"),
        (format_sample_sheet(VALUES), "label\n      3  normal"),
        (format_platform_file(VALUES.index), "12 of 12 rows (100%) name one gene"),
    ],
    ids=["table", "sheet", "platform"],
)
def test_other_file_types_are_identified(tmp_path, text, expected):
    assert expected in run_inspect(save_file(tmp_path / "file.txt", text))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "neither a file nor"),
        (["GSE999999999"], "in no mirror"),
        (["GSE1", "--platform", "570"], "--platform"),
        (["GSE1", "--geo-url", "nowhere"], "--geo-url.*not a web address"),
    ],
)
def test_invalid_arguments_give_error_message(arguments, message):
    with pytest.raises(InputError, match=message):
        run_inspect(*arguments)


@pytest.mark.parametrize("accession", ["GSE52778", "GSE63966", "GSE164073"])
def test_rna_seq_series_shows_ncbi_counts(real_data, accession):
    output = run_inspect(accession, "--mirror", real_data / "rna_seq")
    assert "39,376 rows" in output and "RNA-seq counts" in output and "HGNC symbol" in output
    assert "expression:" not in output


def test_rna_seq_series_without_counts_shows_supplementary_files(tmp_path):
    metadata_lines = [("supplementary_file", "ftp://host/suppl/GSE1_tpm.txt.gz")]
    save_file(
        tmp_path / "GSE1_series_matrix.txt",
        format_series_matrix(VALUES[:0], series=metadata_lines, kind="SRA"),
    )
    assert "    expression: GSE1_tpm.txt.gz\n" in run_inspect("GSE1", "--mirror", tmp_path)


def get_proposed_entry(tmp_path, states, titles=None, **fields):
    """Return the cohort entry that `inspect` prints for a series with these sample fields."""
    lines = [("title", titles)] if titles else []
    for name, values in ({"state": states} | fields).items():
        lines.append(("characteristics_ch1", [f"{name}: {value}" for value in values]))
    values = make_probe_values(samples=len(states))
    return parse_entry(
        run_inspect(save_file(tmp_path / "GSE1.txt", format_series_matrix(values, lines)))
    )


def parse_entry(output):
    [entry] = yaml.safe_load(output[output.index("  - name") :])
    del entry["name"]
    return entry


@pytest.mark.parametrize(
    ("control", "case"),
    [("mock", "SARS-CoV-2"), ("uninfected", "infected"), ("normal", "abnormal"), ("0", "1")],
)
def test_recognised_control_value_is_proposed_as_control(tmp_path, control, case):
    entry = get_proposed_entry(tmp_path, [control, case] * 3)
    assert entry["labels"] == {"control": [control], "case": [case]}


@pytest.mark.parametrize(
    "states",
    [
        ["responder", "non-responder"],
        ["uncontrolled asthma", "mild asthma"],
        ["healthy", "scrambled", "knockdown"],
        ["0", "1", "2"],
    ],
)
def test_entry_is_invalid_until_the_user_chooses_an_ambiguous_case_class(tmp_path, states):
    entry = get_proposed_entry(tmp_path, states * 3)
    assert entry["labels"]["case"] == []
    with pytest.raises(ValueError, match="empty list under `labels`"):
        load_cohort_entry(tmp_path, "none", classes=["control", "case"], **entry)


@pytest.mark.parametrize(
    "template",
    [
        "Patient_{number}_{state}_rep1_HG-U133A",
        "{state} tissue, subject {number}",
        "Liver {state} LCS-0{number}{letter}",
        "patient 01-{number} {state}",
        "P{number}{letter}",
        "{number}_{state}",
    ],
)
def test_proposed_patient_pattern_pairs_the_samples(tmp_path, template):
    numbers, states = [1, 1, 2, 2, 10, 10, 11, 11], ["normal", "tumour"] * 4
    titles = [
        template.format(number=number, state=state, letter=state[0].upper())
        for number, state in zip(numbers, states, strict=True)
    ]
    entry = get_proposed_entry(tmp_path, states, titles)
    [cohort] = load_cohort_entry(tmp_path, "none", classes=["control", "case"], **entry)
    assert list(cohort.samples["patient"].factorize()[0]) == [0, 0, 1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    "template", ["{state}_rep{number}", "{state} joint {number}", "{state} day{number}"]
)
def test_replicate_numbers_are_not_proposed_as_patients(tmp_path, template):
    states = ["normal", "tumour"] * 4
    titles = [template.format(state=state, number=index // 2) for index, state in enumerate(states)]
    assert "patient_field" not in get_proposed_entry(tmp_path, states, titles)


def test_titles_without_an_id_stay_separate_patients(tmp_path):
    titles = [f"LCS-{number}{letter}" for number in "123" for letter in "BA"] + ["pool", "pool B"]
    entry = get_proposed_entry(tmp_path, ["normal", "tumour"] * 3 + ["normal"] * 2, titles)
    [cohort] = load_cohort_entry(tmp_path, "none", classes=["control", "case"], **entry)
    assert list(cohort.samples["patient"]) == [*"112233", "pool", "pool B"]


def test_field_of_repeated_patient_ids_is_proposed(tmp_path):
    entry = get_proposed_entry(tmp_path, ["normal", "tumour"] * 3, donor=list("aabbcc"))
    assert entry["patient_field"] == "donor" and "patient_pattern" not in entry


def test_real_series_get_their_patients_and_controls(real_data):
    path = real_data / "mirror/GSE110225-GPL96_series_matrix.txt.gz"
    [cohort] = load_cohort_entry(
        path.parent, "none", classes=["control", "case"], **parse_entry(run_inspect(path))
    )
    assert list(cohort.samples["patient"]) == [str(1 + index // 2) for index in range(26)]
    entry = parse_entry(run_inspect("GSE164073", "--mirror", real_data / "rna_seq"))
    assert entry["labels"]["control"] == ["mock"] and "patient_field" not in entry
