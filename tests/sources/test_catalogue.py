import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.gene_sets import load_gene_sets, read_gmt
from sigmeta.cohorts.labels import label_samples
from sigmeta.config.catalogue import RemoteFile
from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.outcomes import Survival
from sigmeta.sources import download
from sigmeta.sources.classics import read_dataset
from sigmeta.sources.remote import fetch_file
from sigmeta.utils.errors import InputError
from tests.real_studies import read_raw_tables

DIRECTORIES = {"rosenwald": "rosenwald_dlbcl", "lenz": "lenz_dlbcl"}


@pytest.mark.parametrize("name", ["golub", "khan", "nci60", "rosenwald", "vantveer", "lenz"])
def test_upstream_files_give_the_plain_tables(name, real_data, tmp_path):
    values, sheet = read_dataset(
        name, Sources(mirror=str(real_data / "mirror"), offline=True), tmp_path
    )
    expected, expected_sheet = read_raw_tables(real_data, DIRECTORIES.get(name, name))
    np.testing.assert_allclose(values.to_numpy(float), expected, rtol=1e-5, atol=1e-6)
    for column in sheet:
        assert sheet[column].tolist() == pytest.approx(expected_sheet[column].tolist())


def test_catalogue_gene_sets_are_read(real_data, tmp_path):
    sets = load_gene_sets(
        ["hallmark", "kegg"], Sources(mirror=str(real_data / "mirror"), offline=True), tmp_path
    )
    assert len(sets) == 50 + 658 and "TP53" in sets["HALLMARK_P53_PATHWAY"]


def test_download_is_kept_only_if_checksum_matches(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "MAX_RETRY_COUNT", 0)
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.gmt").write_text("content")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        sources, cache = (
            Sources(geo_url=f"http://127.0.0.1:{server.server_port}"),
            tmp_path / "cache",
        )
        with pytest.raises(InputError, match="checksum"):
            fetch_file(RemoteFile(url="home/a.gmt", sha256="0"), sources, cache)
        assert not list(cache.glob("*a.gmt"))
        file = RemoteFile(url="home/a.gmt", sha256=hashlib.sha256(b"content").hexdigest())
        assert fetch_file(file, sources, cache).read_text() == "content"
        server.shutdown()
    (cache / "a.gmt").write_text("changed")
    with pytest.raises(InputError, match="checksum"):
        fetch_file(file, Sources(offline=True), cache)


@pytest.mark.parametrize(
    "text",
    [
        "A\t\tTP53\tMYC\n",
        '\ufeff"A"\tna\t tp53 \tMYC\tMYC\t\t\r\n\t\t\r\n',
        "# sets\n\nA\tx\tMYC\tTP53",
    ],
)
def test_gmt_format_variants_are_read(tmp_path, text):
    (tmp_path / "a.gmt").write_bytes(text.encode())
    assert read_gmt(tmp_path / "a.gmt") == [("A", ["MYC", "TP53"])]


def parse_survival(times, events, **keys):
    cohort = CohortConfig(name="c", geo="GSE1", time_field="time", event_field="event", **keys)
    return label_samples(
        pd.DataFrame({"time": times, "event": events}, dtype=str).rename(index=str),
        cohort,
        Survival(),
    )[0]


@pytest.mark.parametrize(
    "events",
    [
        ("1", "0"),
        ("1.0", "0.0"),
        ("Dead", "alive "),
        ("1:DECEASED", "0:LIVING"),
        ("TRUE", "FALSE"),
        ("1:Recurred/Progressed", "0:DiseaseFree"),
    ],
)
@pytest.mark.parametrize("times", [("0", "2.5"), ("0", "2,5"), ("0 months", "2.5 months")])
def test_common_survival_spellings_are_accepted(times, events):
    samples = parse_survival([*times, "NA", "3"], [*events, events[0], ""])
    assert samples[["time", "event"]].to_numpy().tolist() == [[0, 1], [2.5, 0]]


@pytest.mark.parametrize(
    ("times", "events", "message"),
    [
        (["1", "2"], ["1", "2"], "match no class"),
        (["1", "2"], ["1:LIVING", "0"], "more than one class"),
        (["-1", "2"], ["1", "0"], "zero or more"),
        (["1,200", "30"], ["1", "0"], "decimals or thousands"),
        (["1.200", "365"], ["1", "0"], "decimals or thousands"),
        (["24.125", "36,5", "12.250"], ["1", "0", "1"], "mixes decimal commas"),
        (["1 year", "2 days"], ["1", "0"], "different units"),
    ],
)
def test_ambiguous_survival_is_rejected(times, events, message):
    with pytest.raises(InputError, match=message):
        parse_survival(times, events)


@pytest.mark.parametrize(
    "times",
    [
        ("1,200.5", "30"),
        ("1.200,5", "30"),
        ("1 200,5", "30,0"),
        ("1'200.5d", "30 d"),
        ("1200.5", "30"),
    ],
)
def test_times_accept_thousands_separators(times):
    assert parse_survival(times, ["1", "0"])["time"].tolist() == [1200.5, 30]


def test_labels_define_other_event_codes():
    assert parse_survival(["1", "2"], ["1", "2"], labels={"censored": "1", "event": "2"})[
        "event"
    ].tolist() == [0, 1]
