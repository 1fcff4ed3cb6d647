"""Times and speeds. They are taken while a model works, and no verdict rests on them."""

from recbench.evaluation.metrics.base import COUNT, HIGHER, LOWER, Metric


class Timing(Metric):
    better, ranked, timing = LOWER, False, True


class Latency(Timing):
    name, heading, format = "latency_ms_per_1k", "Latency (ms)", ",.2f"
    explanation = "Milliseconds for the probability and uncertainty of 1,000 rows."


class TrainingSpeed(Timing):
    name, heading, format, better = "train_rows_per_s", "Train rows/s", COUNT, HIGHER
    explanation = "Training rows per second."


class EpochSeconds(Timing):
    name, heading, format = "seconds_per_epoch", "Epoch (s)", ",.3f"
    explanation = "Seconds for one training epoch."


class TrainingSeconds(Timing):
    name, heading, format = "train_seconds", "Training (s)", ",.2f"
    explanation = "Seconds of training, without scoring."
