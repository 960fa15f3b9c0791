"""An assay trained on arrays and RNA-seq, on the real Ct values of a development cohort."""

from tests.benchmarks import assays as benchmark

ANCHOR_COUNT = 3
MAX_ACCURACY_LOSS = 0.03  # an anchor without one of its ten patients is slightly less precise


def test_one_failed_anchor_well_keeps_the_balanced_accuracy(real_data):
    ct_values, labels = benchmark.read_tb_plate(real_data)
    genes = ct_values.columns[ct_values.notna().mean() >= 0.95]
    assay = benchmark.train_tb_assay(real_data, genes)
    metrics = benchmark.evaluate_tb_assay(assay, ct_values.loc[labels.index], labels, ANCHOR_COUNT)
    accuracies = metrics.groupby("failure")["balanced_of_all"].mean()
    assert accuracies["none"] > 0.8
    assert accuracies[["0", "45", "Undetermined"]].min() > accuracies["none"] - MAX_ACCURACY_LOSS
