"""From predictions to metrics, intervals and verdicts. Nothing here imports torch."""
