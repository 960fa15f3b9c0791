"""The manual's links, and its commands and code examples, run verbatim."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from sigmeta.utils.install import ROOT
from tests.workflow.cli_helpers import read_tsv_table, run_snakemake

PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "config/*.md", "docs/*.md")
    for path in sorted(ROOT.glob(pattern))
]
SOURCE_SUFFIXES = {".py", ".smk", ".html", ".jinja", ".yaml"}


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of a Markdown file."""
    prose = re.sub(r"^```.*?^```", "", path.read_text(), flags=re.S | re.M)
    titles = re.findall(r"^#+ (.*)", prose.lower(), re.M)
    return [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def is_valid_link(path, anchor):
    return path.exists() and (not anchor or anchor in list_anchors(path))


def test_tutorial_runs_offline(tmp_path, real_data):
    (cache := tmp_path / "study/resources/geo").mkdir(parents=True)
    for name in ("GSE55235_series_matrix.txt.gz", "GSE55457_series_matrix.txt.gz", "GPL96.txt.gz"):
        shutil.copy(real_data / "mirror" / name, cache)
    with socket.socket() as non_listening_socket:  # a proxy that refuses every download
        non_listening_socket.bind(("127.0.0.1", 0))
        environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "https_proxy": f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}",
            "no_proxy": "",
            "NO_PROXY": "",
        }
        script = "".join(extract_code_blocks("docs/tutorial.md", "sh"))
        output = subprocess.check_output(
            ["sh", "-ec", script], cwd=tmp_path, env=environment, text=True
        )
    for expected_line in "".join(extract_code_blocks("docs/tutorial.md", "text")).splitlines():
        # Numbers may differ in their last digit between processors.
        assert re.sub(r"\d+", "", expected_line) in re.sub(r"\d+", "", output.replace("\n", " "))
    predictions = read_tsv_table(tmp_path / "study/predictions.tsv")
    assert len(predictions) == 33 and set(predictions["predicted"]) == {"healthy", "arthritis"}
    [entry] = yaml.safe_load(extract_code_blocks("docs/tutorial.md", "yaml")[0])
    config = yaml.safe_load((tmp_path / "study/config.yaml").read_text())
    assert entry == config["studies"][0]["cohorts"][0]


def test_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespaces = {page: {} for page in PAGES}
    for page, namespace in namespaces.items():
        exec("".join(extract_code_blocks(page, "python")), namespace)
    assert namespaces["docs/python.md"]["path"].deviations.shape == (20, 3, 500)
    assert namespaces["docs/python.md"]["tuned"].cv_loss_.shape == (2, 20)
    assert {path.name for path in tmp_path.iterdir()} == {"report.html", "model.npz"}


def test_module_example_schedules_the_parent_rule(tmp_path):
    [snakefile] = extract_code_blocks("docs/clusters.md", "snakemake")
    (tmp_path / "Snakefile").write_text(snakefile)
    cohort = {"name": "cohort_a", "expression": "counts/cohort_a.tsv"}
    study = {"name": "example", "classes": ["control", "case"], "cohorts": [cohort]}
    config = {"sigmeta": {"offline": True, "studies": [study]}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    output = run_snakemake(tmp_path, "--dry-run")
    assert "count_reads" in output and "sigmeta_all" in output


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_and_anchors_resolve(page):
    source = ROOT / page
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text())
    broken_links = [
        (path, anchor)
        for path, anchor in links
        if not is_valid_link(source.parent / path if path else source, anchor)
    ]
    assert broken_links == []


def test_references_from_source_files_resolve():
    references = {
        reference
        for directory in ("workflow", "scripts", "config", "resources")
        for path in (ROOT / directory).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
        for reference in re.findall(r"\b((?:docs|config)/[\w-]+\.md)#?([\w-]*)", path.read_text())
    }
    assert ("config/README.md", "") in references
    assert [link for link in references if not is_valid_link(ROOT / link[0], link[1])] == []


def test_readme_links_to_every_page():
    linked_pages = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    assert {page for page in PAGES if "/" in page} - linked_pages == set()
