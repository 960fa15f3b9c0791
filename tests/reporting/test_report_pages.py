"""The layout of reports in a browser, and their first screen, warnings and methods paragraph."""

import html
import re
from dataclasses import replace

import pytest
from PIL import Image

from sigmeta.evaluation.findings import Finding
from sigmeta.reporting.methods_text import build_methods_paragraph
from sigmeta.reporting.study_page import format_terminal_summary, render_study_page
from sigmeta.reporting.summary_text import describe_primary_result, format_gene_count
from sigmeta.reporting.warning_findings import collect_checks
from tests.factories import OUTCOMES
from tests.reporting.browser import VIEWPORTS, measure_pages
from tests.reporting.full_reports import evaluate_full_study

MAX_OPEN_WORD_COUNT, MAX_OPEN_FIGURE_COUNT = 1100, 8
PAGE_NAMES = [*OUTCOMES, "no warnings", "many warnings"]
SAMPLE_LIST = ", ".join(f"'GSM{2982900 + index} (GSE101705)'" for index in range(30))
ADVICE = "Check their identity, and correct the `samples` sheet or exclude them."
LONG_WARNINGS = [
    Finding(f"Audit {index}", True, f"<script>{'W' * 60}: {SAMPLE_LIST}.", advice=ADVICE)
    for index in range(6)
]


@pytest.fixture(scope="module")
def studies():
    return {kind: evaluate_full_study(kind) for kind in OUTCOMES}


@pytest.fixture(scope="module")
def pages(studies, tmp_path_factory):
    pages, directories = {}, {kind: tmp_path_factory.mktemp("figures") for kind in OUTCOMES}
    for kind, results in studies.items():
        # Rasterising is slow, and the layout depends only on each figure's size.
        for name, figure in results.figures.items():
            size = (figure.get_size_inches() * 100).astype(int).tolist()
            Image.new("1", size).save(directories[kind] / f"{name}.png", dpi=(100, 100))
        pages[kind] = render_study_page(
            results._summary, [directories[kind]], {}, results._config, 1
        )
    results = studies["two classes"]
    passed = [finding for finding in results._summary.findings if not finding.is_warning]
    config = results._config.model_copy(update={"stand_in_for": "a registry's <b>cohorts</b>"})
    for name, findings in {"no warnings": passed, "many warnings": passed + LONG_WARNINGS}.items():
        summary = replace(results._summary, findings=findings)
        pages[name] = render_study_page(summary, [directories["two classes"]], {}, config, 1)
    return pages


@pytest.fixture(scope="module")
def layouts(pages, tmp_path_factory):
    return measure_pages(pages, tmp_path_factory.mktemp("browser"))


def test_layout_of_every_report(layouts):
    # One test, so that parallel workers do not each draw the figures.
    assert {name for name, _ in layouts} == set(PAGE_NAMES)
    for (name, viewport), layout in layouts.items():
        label = f"{name}, {viewport}"
        assert layout["overflow"] == layout["unfoldedOverflow"] == 0, label
        assert layout["deadLinks"] == layout["brokenImages"] == [], label
        assert 5 <= layout["openFigureCount"] <= MAX_OPEN_FIGURE_COUNT, label
        assert 400 < len(layout["openText"].split()) <= MAX_OPEN_WORD_COUNT, label
        assert layout["hiddenTableHeight"] == 0, label
        if viewport == "desktop":
            assert layout["overviewBottom"] <= VIEWPORTS["desktop"][1], label
    assert "No warnings" in layouts["no warnings", "desktop"]["openText"]
    text = layouts["many warnings", "desktop"]["openText"]
    assert text.count(ADVICE.replace("`", "")) == text.count("<script>") == len(LONG_WARNINGS)
    assert text.count("GSM2982900") == text.count("full text") == len(LONG_WARNINGS)
    assert "Stand-in data. The data stand in for a registry's <b>cohorts</b>." in text


def test_browser_detects_overflow_and_dead_links(tmp_path):
    page = '<header><a href="#absent">a</a><details><p style="width: 600px">b</details></header>'
    layouts = measure_pages({"page": page}, tmp_path)
    assert layouts["page", "phone"]["unfoldedOverflow"] > 0
    assert layouts["page", "desktop"]["unfoldedOverflow"] == 0
    assert layouts["page", "desktop"]["deadLinks"] == ["#absent"]


@pytest.mark.parametrize("kind", OUTCOMES)
def test_overview_table_has_every_method_and_comparator(studies, kind):
    results = studies[kind]
    page = render_study_page(results._summary, [], {}, results._config, 1)
    body = re.search(r"<header>.*?<tbody>(.*?)</tbody>", page, re.S)[1]
    rows = [
        re.findall(r"<td[^>]*>(.*?)</td>", html.unescape(row)) for row in body.split("<tr>")[1:]
    ]
    estimates = results.tables["estimate"].set_index(["evaluation", "method"])
    keys = [("validation", "m_elastic_net")]
    keys += [("unseen", name) for name in ("m_elastic_net", "assay", "Smith2016", "Lee2020")]
    assert [row[1:] for row in rows[:5]] == [
        [
            f"{row.estimate:z.2f}",
            f"{row.low:z.2f} to {row.high:z.2f}",
            f"{row.next_low:z.2f} to {row.next_high:z.2f}" if index else "not estimable",
            *(["4", "144", "All unseen cohorts"] if index else ["1", "36", "Validation cohorts"]),
        ]
        for index, row in enumerate(estimates.loc[keys].itertuples())
    ]
    added_value = results.tables["added_value"].set_index("evaluation").loc["unseen"]
    assert [(row[0], row[1]) for row in rows[5:]] == [
        ("Covariates only", f"{added_value['clinical']:z.2f}"),
        ("Signature + covariates", f"{added_value['combined']:z.2f}"),
    ]


@pytest.mark.parametrize("kind", OUTCOMES)
def test_methods_paragraph_describes_only_the_analyses_that_ran(studies, kind):
    results = studies[kind]
    text = build_methods_paragraph(results._summary, results._config, 1)
    phrases = {
        "operating_points": "Wilson intervals",
        "calibration": "intercept and slope",
        "decision_curve": "decision curve analysis",
        "cox_model": "Cox regression",
        "horizons": "time-dependent AUC",
        "risk_groups": "low-risk groups",
        "prediction_intervals": "its coverage",
        "gene_meta_analysis": "empirical Bayes",
        "pathway_meta_analysis": "mean standardised rank",
        "comparison": "Smith2016, Lee2020",
        "added_value": "age and smoker",
        "assay": "3 target genes",
        "panel_size": "genes limited to 5",
        "permutations": "Significance was assessed",
    }
    described = {name for name, phrase in phrases.items() if phrase in text}
    assert described == phrases.keys() & results.tables.keys()


def test_terminal_summary_is_one_sentence_and_the_full_warnings(studies):
    results = studies["two classes"]
    summary = replace(results._summary, findings=LONG_WARNINGS[:1])
    sentence, warning = format_terminal_summary(summary, results._config).splitlines()
    assert sentence.endswith("in external validation (1 cohort, 36 samples).")
    assert ". " not in sentence
    assert warning == f"Warning: Audit 0. {LONG_WARNINGS[0].text} {ADVICE}"
    assert "external" not in describe_primary_result(summary, "The model", may_overlap=True)


@pytest.mark.parametrize(("p", "warning_count"), [(0.009, 1), (0.011, 0), (float("nan"), 0)])
def test_proportional_hazards_warning_uses_the_global_test(studies, p, warning_count):
    summary = studies["survival"]._summary
    tests = summary.cox_tables["proportional_hazards"]
    tests = tests.assign(p=tests["term"].map({"GLOBAL": p, "age": 1e-6}))
    summary = replace(summary, cox_tables=summary.cox_tables | {"proportional_hazards": tests})
    audits = [finding.audit for finding in collect_checks(summary)]
    assert audits.count("Proportional hazards") == warning_count


def test_gene_counts_of_zero_and_one_are_grammatical():
    assert [format_gene_count(count) for count in range(3)] == ["no genes", "1 gene", "2 genes"]
