"""qPCR and NanoString files, laid out as their instruments write them. The values are made up."""

from sigmeta import read_expression

EXPECTED_CT = {
    "P1": {"CXCL9": 24.5, "GZMB": 40, "ACTB": 18},
    "P2": {"CXCL9": 28, "GZMB": 31, "ACTB": 19},
}
WELLS = [
    ("P1", "CXCL9", "24.4"), ("P1", "CXCL9", "24.6"), ("P1", "CXCL9", "33.0"),
    ("P1", "GZMB", "Undetermined"), ("P1", "GZMB", "Undetermined"), ("P1", "ACTB", "18.0"),
    ("P2", "CXCL9", "28.0"), ("P2", "GZMB", "31.0"), ("P2", "GZMB", "Undetermined"),
    ("P2", "ACTB", "19.0"),
]  # fmt: skip
CFX = ";Well;Fluor;Target;Content;Sample;Cq\n" + "".join(
    f";A01;SYBR;{g};Unkn;{s};{ct.replace('.', ',').replace('Undetermined', 'NaN')}\n"
    for s, g, ct in WELLS
)
WIDE = (
    "Run,Plate 7\nOperator,\nSample,CXCL9,GZMB,ACTB\n"
    "P1,24.4,Undetermined,18\nP1,24.6,Undetermined,18\nP2,28,31,19\nNTC,Undetermined,39,37\n"
)


def read_instrument_file(tmp_path, text, name="run.txt", **options):
    (tmp_path / name).write_text(text)
    return read_expression(tmp_path / name, **options)[0]


def format_rcc(*counts):
    probes = [
        "Endogenous,CXCL9",
        "Housekeeping,ACTB",
        "Positive,POS_A(128)",
        *["Negative,NEG_A(0)"] * 2,
    ]
    rows = "".join(
        f"{probe},NM_1.1,{count}\n"
        for probe, count in zip(probes, [*counts, 9000, 8, 12], strict=True)
    )
    return (
        "<Header>\nFileVersion,1.7\n</Header>\n\n<Sample_Attributes>\nID,1\n</Sample_Attributes>\n\n"
        f"<Code_Summary>\nCodeClass,Name,Accession,Count\n{rows}</Code_Summary>\n\n<Messages>\n</Messages>\n"
    )


RESULTS = "Well,Sample Name,Target Name,Task,CT,Ct Mean\n" + "".join(
    f"{position},{sample},{gene},UNKNOWN,{ct},1\n"
    for position, (sample, gene, ct) in enumerate(WELLS)
)
SUMMARY = "Sample Name,Target Name,Ct Mean\nP1,CXCL9,27.3\nP2,ACTB,19\n"
CURVES = "Well,Cycle,Target Name,Rn\n" + "1,1,ACTB,0.5\n" * 300
