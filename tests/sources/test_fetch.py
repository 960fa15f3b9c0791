import bz2
import gzip
import hashlib
import lzma
import socket
import subprocess
import sys
import threading
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.sources import download
from sigmeta.sources.fetch import Geo, fetch_cohort
from sigmeta.sources.local import list_local_files
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    compress_text,
    format_family_file,
    format_platform_file,
    format_series_matrix,
    load_cohort_entry,
    make_log_values,
    make_probe_values,
    save_file,
)

VALUES = make_probe_values()
MATRIX, PLATFORM = format_series_matrix(VALUES), format_platform_file(VALUES.index)
NAME = "GSE12771_series_matrix.txt.gz"
MATRIX_DIRECTORY = "/geo/series/GSE12nnn/GSE12771/matrix/"
ANNOT = "/geo/platforms/GPLnnn/GPL1/annot/GPL1.annot.gz"
RECORD = "/geo/query/acc.cgi?targ=self&acc={}&form=text&view={}"
PRIVATE = b'<html>Accession "GSE12771" is currently private and is scheduled to be released.</html>'

FAILURE_RESPONSES = {
    "404": (404, "not found"),
    "429": (429, "refused it, being busy"),
    "503": (503, "refused it, being busy"),
    "403": (403, r"refused it \(HTTP 403"),
    "stall": ("stall", "stalled"),
    "cut connection": ("cut", "connection was cut"),
    "truncated gzip": (compress_text(MATRIX)[:-40], "truncated or damaged"),
    "no end marker": (compress_text(MATRIX[:-40]), "end marker is missing"),
    "empty": (b"", "truncated"),
    "challenge page": (b"<!DOCTYPE html><title>Checking your browser</title>", "web page"),
}


class Handler(BaseHTTPRequestHandler):
    """Plays a path's replies in turn, and the last one from then on."""

    def do_GET(self):
        server = self.server
        server.requested_paths.append(self.path)
        replies = server.replies.get(self.path, [404])
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        server.waiting.append(self)
        server.max_concurrency = max(server.max_concurrency, len(server.waiting))
        server.closing.wait(5 if reply == "stall" else server.delay)
        server.waiting.remove(self)
        body = reply if isinstance(reply, bytes) else b""
        with suppress(OSError):
            self.send_response(reply if isinstance(reply, int) else 200)
            self.send_header("Content-Length", len(body) + (reply == "cut"))
            if reply == 429:
                self.send_header("Retry-After", 7)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.3)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies = {
            MATRIX_DIRECTORY + NAME: [compress_text(MATRIX)],
            ANNOT: [compress_text(PLATFORM)],
        }
        server.requested_paths, server.retry_delays, server.waiting = [], [], []
        server.max_concurrency = server.delay = 0
        server.closing, server.cache = threading.Event(), tmp_path / "cache"
        server.url = f"http://127.0.0.1:{server.server_port}/geo"
        monkeypatch.setattr(download, "sleep", server.retry_delays.append)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()


def fetch_entry(server, collapse="none", **entry):
    cohort = CohortConfig(name="c", **({"geo": "GSE12771"} | entry))
    return fetch_cohort(cohort, Sources(geo_url=server.url), server.cache, collapse)


def list_cached_files(server):
    return sorted(path.name for path in server.cache.iterdir() if path.is_file())


def format_index(*names):
    return "".join(f'<a href="{name}">{name}</a>\n' for name in names).encode()


def test_files_are_downloaded_once_and_recorded(server):
    files = fetch_entry(server, "mean")
    assert files.series[0].url == server.url.removesuffix("/geo") + MATRIX_DIRECTORY + NAME
    assert files.series[0].sha256 == hashlib.sha256(compress_text(MATRIX)).hexdigest()
    assert list_cached_files(server) == ["GPL1.annot.gz", NAME]
    server.requested_paths.clear()
    assert fetch_entry(server, "mean") == files
    assert not server.requested_paths


def test_unneeded_annotation_is_not_fetched(server, tmp_path):
    fetch_entry(server, "none")
    fetch_entry(server, "mean", annotation=str(save_file(tmp_path / "own.txt", PLATFORM)))
    assert list_cached_files(server) == [NAME]


@pytest.mark.parametrize("failure", FAILURE_RESPONSES)
def test_transient_error_is_retried(server, failure):
    server.replies[MATRIX_DIRECTORY + NAME].insert(0, FAILURE_RESPONSES[failure][0])
    assert fetch_entry(server).series[0].path.read_bytes() == compress_text(MATRIX)
    assert list_cached_files(server) == [NAME]


@pytest.mark.parametrize("failure", FAILURE_RESPONSES)
def test_persistent_error_is_reported_and_nothing_is_cached(server, failure):
    reply, cause = FAILURE_RESPONSES[failure]
    server.replies[MATRIX_DIRECTORY + NAME] = [reply]
    with pytest.raises(InputError, match=rf"{cause}.*by hand.*cache.*{NAME}"):
        fetch_entry(server)
    assert not list_cached_files(server)


def test_retry_delays_increase_and_follow_retry_after(server):
    server.replies[MATRIX_DIRECTORY] = [503, 503, 429, 503, format_index(NAME)]
    fetch_entry(server)
    assert server.retry_delays == [1, 2, 7, 8]


@pytest.mark.parametrize("page_at", [MATRIX_DIRECTORY + NAME, RECORD.format("GSE12771", "brief")])
def test_private_record_is_distinguished_from_missing_record(server, page_at):
    server.replies = {page_at: [PRIVATE]}
    with pytest.raises(InputError, match=r"not public.*currently private"):
        fetch_entry(server)
    assert not list_cached_files(server)


def test_network_failure_is_distinguished_from_rejection(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server.url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="no network"):
            fetch_entry(server)


def test_missing_annot_file_falls_back_to_submitter_table(server):
    del server.replies[ANNOT]
    server.replies[RECORD.format("GPL1", "full")] = [PLATFORM.encode()]
    path = fetch_entry(server, "mean").platforms["GPL1"].path
    assert (path.name, gzip.decompress(path.read_bytes())) == ("GPL1.txt.gz", PLATFORM.encode())


def test_index_lists_platforms_and_parts_and_interrupted_run_resumes(server):
    parts = [f"GSE12771-GPL1_series_matrix-{part}.txt.gz" for part in (1, 2)]
    server.replies = {
        MATRIX_DIRECTORY: [format_index(*parts, "GSE12771-GPL2_series_matrix.txt.gz")],
        MATRIX_DIRECTORY + parts[1]: [compress_text(MATRIX)],
    }
    with pytest.raises(InputError, match="several platforms: 'GPL1', 'GPL2'"):
        fetch_entry(server)
    with pytest.raises(InputError, match="not found"):
        fetch_entry(server, platform="GPL1")
    save_file(server.cache / f".partial-0000-{parts[0]}", b"left by a killed run")
    server.replies[MATRIX_DIRECTORY + parts[0]] = [compress_text(MATRIX)]
    assert [file.path.name for file in fetch_entry(server, platform="GPL1").series] == parts
    assert list_cached_files(server) == parts


def test_jobs_share_a_file_and_two_connections(server):
    accessions = [f"GPL{number}" for number in range(1, 6)]
    server.replies = {ANNOT.replace("GPL1", name): [compress_text(PLATFORM)] for name in accessions}
    server.delay = 0.05
    with ThreadPoolExecutor(10) as jobs:
        list(
            jobs.map(Geo(Sources(geo_url=server.url), server.cache).fetch_platform, accessions * 2)
        )
    assert sorted(server.requested_paths) == sorted(server.replies)
    assert server.max_concurrency <= 2


def test_offline_error_names_mirror_and_sends_no_request(server, tmp_path):
    sources = Sources(geo_url=server.url, offline=True, mirror=str(tmp_path / "typo"))
    with pytest.raises(InputError, match=rf"no mirror \(.*typo \(no such directory.*{NAME}"):
        fetch_cohort(CohortConfig(name="c", geo="GSE12771"), sources, server.cache, "mean")
    assert not server.requested_paths


def test_local_files_include_user_and_mirror_files(tmp_path):
    sources, samples = Sources(mirror=str(tmp_path)), tmp_path / "samples.csv"
    cohort = CohortConfig(name="c", geo="GSE12771", samples=str(samples))
    with pytest.raises(InputError, match=r"`samples` file .*samples\.csv does not exist"):
        list_local_files(cohort, sources)
    save_file(samples, "")
    save_file(tmp_path / "GSE127710_series_matrix.txt.gz", MATRIX)
    assert list_local_files(cohort, sources) == [str(samples)]
    used = [
        samples,
        save_file(tmp_path / NAME, MATRIX),
        save_file(tmp_path / "GPL1.txt.gz", PLATFORM),
    ]
    assert list_local_files(cohort, sources) == list(map(str, used))


def test_planning_imports_no_heavy_modules():
    code = "import sys, sigmeta.sources.fetch, sigmeta.cli.inspect; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "requests"} & set(modules)


COUNTS = "/geo/rnaseq_counts/GSE12nnn/GSE12771_raw_counts_GRCh38.p13_NCBI.tsv.gz"
SUPPLEMENT = "GSE12771_my counts.csv.gz"
READS = (2 ** make_log_values(3)).astype(int).set_axis(["7157", "1956", "4609"])


def serve_rna_seq(server, organism="Homo sapiens"):
    address = f"ftp://ftp.ncbi.nlm.nih.gov/geo/series/GSE12nnn/GSE12771/suppl/{SUPPLEMENT}"
    lines = [("organism_ch1", [organism] * 6), ("characteristics_ch1", ["label: normal"] * 6)]
    metadata_lines = [("supplementary_file", address)]
    server.replies[MATRIX_DIRECTORY + NAME] = [
        compress_text(format_series_matrix(VALUES[:0], lines, series=metadata_lines, kind="SRA"))
    ]


def test_rna_seq_series_uses_ncbi_counts_and_reports_missing_samples(server):
    serve_rna_seq(server)
    server.replies[COUNTS] = [
        403,
        403,
        compress_text(READS.iloc[:, 1:].to_csv(sep="\t", index_label="GeneID")),
    ]
    assert fetch_entry(server, "mean").counts.url.endswith(COUNTS)
    [cohort] = load_cohort_entry(server.cache, geo="GSE12771")
    assert list(cohort.expression) == ["EGFR", "MYC", "TP53"] and len(cohort.samples) == 5
    assert "no counts for them: 'GSM1'" in cohort.notes["source"]
    listed = list_local_files(
        CohortConfig(name="c", geo="GSE12771"), Sources(mirror=str(server.cache))
    )
    assert listed[-1].endswith("NCBI.tsv.gz")


@pytest.mark.parametrize(
    ("organism", "cause"),
    [("Homo sapiens", "no counts for"), ("Mus musculus", "human series only")],
)
def test_without_counts_a_supplementary_file_can_be_named(server, organism, cause):
    serve_rna_seq(server, organism)
    with pytest.raises(InputError, match=f"{cause}.*`expression`.*{SUPPLEMENT}"):
        fetch_entry(server)
    with pytest.raises(InputError, match=f"none of the series'.*{SUPPLEMENT}"):
        fetch_entry(server, expression="GSE12771_typo.gz")
    path = "/geo/series/GSE12nnn/GSE12771/suppl/GSE12771_my%20counts.csv.gz"
    server.replies[path] = [b"<html>Checking your browser"] * 2 + [compress_text(READS.to_csv())]
    with pytest.raises(InputError, match="web page"):
        fetch_entry(server, expression=SUPPLEMENT)
    assert list_cached_files(server) == [NAME]
    assert fetch_entry(server, expression=SUPPLEMENT).expression.path.read_bytes() == compress_text(
        READS.to_csv()
    )


def test_rejected_platform_request_falls_back_to_family_file(server):
    del server.replies[ANNOT]
    server.replies[RECORD.format("GPL1", "full")] = [FAILURE_RESPONSES["challenge page"][0]]
    with pytest.raises(InputError, match=r"acc.cgi\?acc=GPL1 in a browser.*Download full table"):
        fetch_entry(server, "mean")
    family = "/geo/series/GSE12nnn/GSE12771/soft/GSE12771_family.soft.gz"
    server.replies[family] = [compress_text(format_family_file(GPL1=VALUES))]
    assert fetch_entry(server, "mean").platforms["GPL1"].url.endswith(family)
    assert list(load_cohort_entry(server.cache, geo="GSE12771")[0].expression)[:2] == [
        "GENE10",
        "GENE11",
    ]


def test_mirror_platform_table_is_found_by_geo_file_name(tmp_path):
    save_file(tmp_path / NAME, MATRIX)
    rows = "".join(f'{name}\t"5 end\tGENE{name[:2]}\n' for name in VALUES.index)
    save_file(
        tmp_path / "GPL1-50081.txt", f"#ID = \n#Title = a, b\n#Symbol = \nID\tTitle\tSymbol\n{rows}"
    )
    assert list(load_cohort_entry(tmp_path, geo="GSE12771")[0].expression)[:2] == [
        "GENE10",
        "GENE11",
    ]


@pytest.mark.parametrize("reply", [429, 500, 503, "stall", "cut", PLATFORM[:-30].encode(), b""])
def test_platform_falls_back_to_family_file_when_acc_cgi_keeps_failing(server, reply):
    family_path = "/geo/series/GSE12nnn/GSE12771/soft/GSE12771_family.soft.gz"
    del server.replies[ANNOT]
    server.replies[RECORD.format("GPL1", "full")] = [reply]
    server.replies[family_path] = [compress_text(format_family_file(GPL1=VALUES))]
    assert fetch_entry(server, "mean").platforms["GPL1"].url.endswith(family_path)
    assert list_cached_files(server) == ["GSE12771_family.soft.gz", NAME]


def test_error_gives_both_causes_when_the_family_file_fails_too(server):
    del server.replies[ANNOT]
    server.replies[RECORD.format("GPL1", "full")] = [503]
    with pytest.raises(InputError, match=r"HTTP 503.*GSE12771_family.soft.gz.*HTTP 404"):
        fetch_entry(server, "mean")


COMPRESSORS = {".zst": zstd.compress, ".xz": lzma.compress, ".bz2": bz2.compress}


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("platform_name", ["GPL1.annot", "GPL1-123.txt", "GSE12771_family.soft"])
def test_mirror_files_are_found_with_any_compression(tmp_path, suffix, platform_name):
    contents = {
        NAME.removesuffix(".gz"): MATRIX,
        platform_name: format_family_file(GPL1=VALUES) if "family" in platform_name else PLATFORM,
    }
    paths = [
        save_file(tmp_path / f"{name}{suffix}", COMPRESSORS[suffix](text.encode()))
        for name, text in contents.items()
    ]
    save_file(tmp_path / "cache" / NAME, MATRIX)
    cohort = CohortConfig(name="c", geo="GSE12771")
    sources = Sources(mirror=str(tmp_path), offline=True)
    assert list_local_files(cohort, sources) == list(map(str, paths))
    files = fetch_cohort(cohort, sources, tmp_path / "cache", "mean")
    assert files.paths == paths and files.series[0].url.endswith(MATRIX_DIRECTORY + NAME)
    assert list(load_cohort_entry(tmp_path, geo="GSE12771")[0].expression)[:2] == [
        "GENE10",
        "GENE11",
    ]


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_supplementary_file_is_found_with_any_compression(server, tmp_path, suffix):
    name, content = f"GSE12771_counts.csv{suffix}", COMPRESSORS[suffix](READS.to_csv().encode())
    series_lines = [("supplementary_file", f"ftp://host/suppl/{name}")]
    matrix = format_series_matrix(VALUES[:0], series=series_lines, kind="SRA")
    server.replies[MATRIX_DIRECTORY + NAME] = [compress_text(matrix)]
    server.replies[f"/geo/series/GSE12nnn/GSE12771/suppl/{name}"] = [content]
    assert fetch_entry(server, expression=name).expression.path.read_bytes() == content

    geo = Geo(Sources(mirror=str(server.cache), offline=True), tmp_path / "empty")
    assert geo.fetch_supplement("GSE12771_counts.csv.gz", []) == server.cache / name
    counts_path = save_file(server.cache / (COUNTS.rpartition("/")[2][:-3] + suffix), content)
    assert geo.fetch_counts("GSE12771", []) == counts_path
