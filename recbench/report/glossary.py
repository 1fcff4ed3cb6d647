"""What each metric is called, how it is written, and which way is better."""

from dataclasses import dataclass

HIGHER, NEITHER, LOWER = 1, 0, -1
BPS, LABELS, CORRELATION = "+z.1f", ",.0f", "+z.3f"


@dataclass(frozen=True)
class Metric:
    title: str
    meaning: str
    format: str = ".4f"
    better: int = HIGHER
    ranked: bool = True
    """False for a column that only gives context to the others."""
    timing: bool = False

    def text(self, value: float) -> str:
        return format(value, self.format)

    def unsigned(self, value: float) -> str:
        return format(value, self.format.removeprefix("+"))

    def bound(self, value: float) -> str:
        """An end of an interval, which is not known to a fraction of a basis point."""
        return f"{value:z.0f}" if self.format == BPS else self.unsigned(value)


# Titles and meanings are templates, filled from a measure's setting and the K of `recall@K`.
METRICS = {
    "delta_auc_bps": Metric(
        "AUC-{coverage}",
        "AUC on the {coverage}% least uncertain rows minus AUC on all rows, in basis points "
        "(0.0001).",
        BPS,
    ),
    "delta_prauc_bps": Metric(
        "PRAUC-{coverage}",
        "Average precision on the {coverage}% least uncertain rows minus that on all rows, in "
        "basis points.",
        BPS,
    ),
    "latency_ms_per_1k": Metric(
        "Latency (ms)",
        "Milliseconds for the probability and uncertainty of 1,000 rows.",
        ",.2f",
        LOWER,
        timing=True,
    ),
    "auc": Metric("Base AUC", "AUC of the method's own probabilities.", ranked=False),
    "clicks_kept": Metric(
        "Clicks kept",
        "The share of all clicks left at {coverage}% coverage.",
        ".1%",
        NEITHER,
        False,
    ),
    "gain_over_margin_bps": Metric(
        "Over margin",
        "AUC at {coverage}% coverage minus that of the margin control, in basis points.",
        BPS,
    ),
    "excess_loss_correlation": Metric(
        "Excess loss",
        "Correlation of uncertainty with excess log loss among rows of similar score.",
        CORRELATION,
    ),
    "true_error_correlation": Metric(
        "True error",
        "Rank correlation of uncertainty with the distance from the simulator's true click rate.",
        CORRELATION,
    ),
    "ece": Metric("ECE", "Expected calibration error.", better=LOWER),
    "logloss": Metric("Log loss", "Mean log loss on all rows.", better=LOWER, ranked=False),
    "prauc": Metric("Base PRAUC", "Average precision on all rows.", ranked=False),
    "train_rows_per_s": Metric(
        "Train rows/s", "Training rows per second.", ",.0f", ranked=False, timing=True
    ),
    "auroc": Metric(
        "AUROC", "How well uncertainty tells held-out rows from others; 0.5 is chance."
    ),
    "auroc_noisy": Metric(
        "AUROC noisy", "AUROC with noise on the embeddings of a quarter of the held-out rows."
    ),
    "auroc_matched": Metric(
        "AUROC matched", "AUROC against in-distribution rows whose items are unseen too."
    ),
    "fpr95": Metric(
        "FPR95",
        "The share of in-distribution rows flagged when 95% of the held-out rows are.",
        better=LOWER,
    ),
    "fpr95_noisy": Metric("FPR95 noisy", "FPR95 in the noisy variant.", better=LOWER),
    "fpr95_matched": Metric("FPR95 matched", "FPR95 in the matched variant.", better=LOWER),
    "start_auc": Metric("Start AUC", "AUC at step 0.", ranked=False),
    "final_auc": Metric("Final AUC", "AUC after the last step."),
    "gain_bps": Metric("Gain", "Final AUC minus the method's own start, in basis points.", BPS),
    "curve_area": Metric("Area", "Area under the learning curve per label: its mean AUC."),
    "labels_to_ceiling95": Metric(
        "To 95% of ceiling", "Labels acquired until AUC is 95% of the ceiling's.", LABELS, LOWER
    ),
    "labels_to_gap95": Metric(
        "To 95% of gap",
        "Labels acquired until 95% of the gap from the method's start to the ceiling is closed.",
        LABELS,
        LOWER,
    ),
    "labels_to_random": Metric(
        "To match random", "Labels acquired until AUC reaches random's final AUC.", LABELS, LOWER
    ),
    "recall": Metric(
        "Recall@{k} α={alpha}", "Mean Recall@{k} of the worst-served share {alpha} of the users."
    ),
    "ndcg": Metric(
        "nDCG@{k} α={alpha}", "Mean nDCG@{k} of the worst-served share {alpha} of the users."
    ),
    "seconds_per_epoch": Metric(
        "Epoch (s)", "Seconds for one training epoch.", ",.3f", LOWER, False, timing=True
    ),
    "train_seconds": Metric(
        "Training (s)", "Seconds of training, without scoring.", ",.2f", LOWER, False, timing=True
    ),
}
TEST_SETS = ("cold", "warm")


def describe(metric: str) -> Metric:
    """The entry for a name in metrics.csv, such as `recall@20` or `final_auc_cold`."""
    stem = metric.partition("@")[0]
    for test_set in TEST_SETS:
        stem = stem.removesuffix(f"_{test_set}")
    return METRICS.get(stem) or Metric(metric, "", better=NEITHER, ranked=False)


def name_of(label: str) -> str:
    """`pru:m=3` and `pru:m=5` are one method, `pru`."""
    return label.partition(":")[0]
