"""The kinds of file that a run's scores can come from, best first, and what a report calls each."""

MONITOR, TENSORBOARD, EVALUATIONS = "monitor", "tensorboard", "evaluations"
SOURCES = {MONITOR: "monitor files", TENSORBOARD: "TensorBoard", EVALUATIONS: "evaluations"}
