"""Print size, resolution, label geometry and fonts of the figures."""

import logging
from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.text import Text
from PIL import Image

from sigmeta import evaluate_cohorts
from sigmeta.follow_up.result import FollowUpResult
from sigmeta.reporting.figures import study as study_figures
from sigmeta.reporting.figures.follow_up import draw_follow_up_result
from sigmeta.reporting.figures.layout import select_cohorts
from sigmeta.reporting.fonts import fit_labels, measure_text
from sigmeta.reporting.style import capture_figures, get_marker_style, open_figure
from tests.factories import SIGNAL_GENE_COUNT, make_expression_frame, make_synthetic_study

LONG_NAME = "Multicentre_prospective_cohort_of_the_Western_Cape_"
CLASSES = {
    "binary": ("latent tuberculosis infection", "active pulmonary tuberculosis"),
    "multiclass": tuple(f"poorly differentiated carcinoma {letter}" for letter in "ABC"),
    "survival": (),
    "continuous": None,
}


@cache
def evaluate_long_names(outcome_type):
    study = make_synthetic_study((36, 30, 30), 24, classes=CLASSES[outcome_type])
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    return evaluate_cohorts(
        make_expression_frame(study).add_prefix("ENSG00000141510.17_"),
        y,
        [LONG_NAME + name for name in study.cohorts],
        methods=["m_lasso"],
        lambda1_count=5,
        evaluation={"folds": 2, "panel_sizes": []},
    )


def find_layout_errors(figure):
    """Return the drawn texts that are below 7 pt, outside the figure, or overlap another."""
    boxes, draw_text = {}, Text.draw

    def record_text(text, renderer):
        draw_text(text, renderer)
        if text.get_visible() and text.get_text():
            boxes[text] = Text.get_window_extent(text, renderer).padded(-2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", record_text)
        figure.draw(RendererAgg(*map(int, figure.bbox.size), figure.dpi))
    return [
        *(f"small: {text}" for text in boxes if text.get_size() < 7),
        *(
            f"clipped: {t}"
            for t, box in boxes.items()
            if figure.bbox.count_contains(box.corners()) < 4
        ),
        *(f"overlap: {a}, {b}" for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])),
    ]


def get_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("outcome_type", CLASSES)
def test_figures_fit_journal_page_with_long_names(outcome_type):
    figures = evaluate_long_names(outcome_type).figures
    assert {"estimate", "forest", "signature", "calibration"} <= figures.keys()
    for name, figure in figures.items():
        width, height = figure.get_size_inches() * 25.4
        assert round(width) in (85, 175) and round(height) <= 225, name
        assert find_layout_errors(figure) == [], name


def test_forest_and_kaplan_meier_plots_print_table_values():
    results = evaluate_long_names("survival")
    rows = results.tables["performance"].query("evaluation == 'leave_one_cohort_out'")[:-1]
    texts = get_texts(results.figures["estimate"])
    assert len(rows) == 3 and "95% prediction interval" in texts
    for row in rows.itertuples():
        index = texts.index(row.cohort)
        assert texts[index + 1 : index + 3] == [
            str(row.n),
            f"{row.concordance:.2f} ({row.concordance_low:.2f} to {row.concordance_high:.2f})",
        ]
    assert texts.count("96") == 1 and "96" in get_texts(results.figures["forest"])
    ratios = results.tables["hazard_ratios"].query(
        "evaluation == 'leave_one_cohort_out' and cohort != 'all' and risk.str.contains('median')"
    )
    titles = [axes.get_title() for axes in results.figures["median_split"].axes]
    printed = [float(title.split("HR ")[1].split()[0]) for title in titles]
    assert printed == pytest.approx(ratios["hazard_ratio"].tolist(), rel=0.01)


def make_follow_up_results():
    rng, genes = np.random.default_rng(0), [f"ENSG00000141510.17_{i}" for i in range(5)]
    table = pd.DataFrame({"gene": genes}).assign(
        hazard_ratio=2.5, low=1.2, high=15.3, p=1e-3, adjusted_p=3.1e-5, tau=-0.3, altered=9,
        share_altered=0.12, share_of_splits=0.6, draws_in_top=3, overlap=12, size=150, ratio=12.5,
        gene_set=[f"{LONG_NAME * 3}{gene}" for gene in genes],
    )  # fmt: skip
    y = np.column_stack([rng.exponential(900, 80), rng.random(80) < 0.6])
    details = {
        "enrichment": table.assign(p=[1e-9, 1e-4, 0.01, 0.1, 0.5], adjusted_p=[0, 0, 0.1, 1, 1]),
        "alterations": {
            kind: pd.DataFrame(rng.random((80, 5)) < rate, columns=genes)
            for kind, rate in {
                "profiled": 1,
                "deleted": 0.1,
                "amplified": 0.1,
                "mutated": 0.2,
            }.items()
        },
        "survival": {gene: (y, rng.random(80) < 0.5) for gene in genes},
        "grade": {
            gene: {name: rng.normal(size=9) for name in CLASSES["multiclass"]} for gene in genes
        },
        "subgroup": table,
    }
    table = pd.concat([table, table[:1].assign(gene="any")])
    return {
        name: FollowUpResult(table, "", LONG_NAME * 3, "A caveat. " * 15, detail)
        for name, detail in details.items()
    }


def test_follow_up_figures_have_no_layout_errors():
    with capture_figures() as figures:
        for name, result in make_follow_up_results().items():
            draw_follow_up_result(name, result, name)
    assert len(figures) == 5
    assert [error for figure in figures.values() for error in find_layout_errors(figure)] == []


def test_gene_forest_plot_shows_upregulated_genes_as_positive():
    study = make_synthetic_study(effect=2.5)
    results = evaluate_cohorts(
        make_expression_frame(study),
        study.samples["label"].to_numpy(),
        study.cohorts,
        methods=["m_lasso"],
        lambda1_count=8,
        evaluation={"scheme": "none"},
    )
    with capture_figures() as figures:
        study_figures.draw_forest(results._summary, "forest")
    figure = figures["forest"]
    numbers = [int(text.get_text()[1:5]) for text in figure.texts if "I²" in text.get_text()]
    # Each gene has a heading, 3 cohorts and a pooled row: (genes, 4, estimate and limits).
    values = []
    for axes in figure.axes:
        points = np.concatenate([line.get_xydata() for line in axes.lines[1:]])
        limits = [segment[:, 0] for segment in axes.collections[0].get_segments() if len(segment)]
        values += list(
            np.column_stack([points[points[:, 1].argsort(), 0], limits]).reshape(-1, 4, 3)
        )
    planted = {n: rows for n, rows in zip(numbers, values, strict=True) if n < SIGNAL_GENE_COUNT}
    assert len(planted) > 5
    for number, rows in planted.items():
        # Odd-numbered genes are upregulated in the last class.
        assert set(np.sign(rows).flat) == {1 if number % 2 else -1}


def test_many_cohorts_fit_one_page_with_footnote():
    summary = evaluate_long_names("binary")._summary
    samples = summary.samples.assign(cohort=[f"{LONG_NAME}{index}" for index in range(96)])
    with capture_figures() as figures:
        study_figures.draw_cohorts(replace(summary, samples=samples), "cohorts")
    assert figures["cohorts"].get_figheight() * 25.4 <= 225
    assert any("of 96" in text for text in get_texts(figures["cohorts"]))
    assert find_layout_errors(figures["cohorts"]) == []


@pytest.mark.parametrize(("inches", "pixels"), [(3.5, 1004), (9, 2067)])
def test_files_have_column_width_300_dpi_and_embedded_font(tmp_path, caplog, inches, pixels):
    with open_figure(tmp_path / "plot", inches, 20, "GSE1") as canvas:
        canvas.subplots().plot([-1, 1])
    with Image.open(tmp_path / "plot.png") as image:
        assert image.size == pytest.approx((pixels, 225 / 25.4 * 300), abs=1)
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.01)
        assert image.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    pdf = (tmp_path / "plot.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert caplog.messages == []


@pytest.mark.parametrize("process_count", [1, 2])
def test_missing_characters_are_reported_once(tmp_path, caplog, recwarn, process_count):
    summary = evaluate_long_names("binary")._summary
    names = dict(zip(summary.samples["cohort"].unique(), ["北京", "東京", "Київ"], strict=True))
    tables = summary.tables  # emptied below, so that few figures are drawn
    summary = replace(
        summary,
        samples=summary.samples.replace({"cohort": names}),
        estimates=summary.estimates[:0],
        effects=summary.effects[:0],
        tables=replace(tables, signature=tables.signature[:0], tuning=tables.tuning[:0]),
    )
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        study_figures.draw_figures(summary, tmp_path, process_count)
    (message,) = caplog.messages
    assert "'京北東'" in message
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]


def test_shortened_labels_fit_and_stay_distinct():
    labels = fit_labels([f"{LONG_NAME}{index}{LONG_NAME}" for index in range(12)], 1)
    assert len(set(labels)) == 12 and max(map(measure_text, labels)) <= 1


def test_validation_cohorts_are_selected_before_larger_cohorts():
    cohorts = np.repeat(["small", "large", "external"], [3, 5, 1])
    roles = np.where(cohorts == "external", "validation", "train")
    samples = pd.DataFrame({"cohort": cohorts, "role": roles})
    names, note = select_cohorts(samples["cohort"], 2, samples)
    assert names == ["large", "external"] and "2 of 3" in note


def test_series_differ_without_colour():
    styles = map(get_marker_style, range(20))
    assert len({(style["marker"], style["mfc"] == "white") for style in styles}) == 20
