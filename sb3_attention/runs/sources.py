"""The kinds of file that a run's scores can come from, best first, and what a report calls each."""

MONITOR, TENSORBOARD, PROGRESS, EVALUATIONS = "monitor", "tensorboard", "progress", "evaluations"
SOURCES = {MONITOR: "monitor files", TENSORBOARD: "TensorBoard", PROGRESS: "progress.csv", EVALUATIONS: "evaluations"}
