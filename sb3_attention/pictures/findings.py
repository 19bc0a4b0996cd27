"""What ``check`` found, as a figure."""

from typing import Any

from matplotlib.ticker import PercentFormatter

from sb3_attention.paper import PaperFigure

# Okabe and Ito's colours, and markers for readers who cannot tell them apart.
_LINES = (("#0072B2", "o"), ("#E69F00", "s"), ("#009E73", "^"), ("#CC79A7", "D"))


def findings(figures: dict[str, Any], labels: dict[str, str]) -> PaperFigure:
    """The deletion curves, if there are any, and each change of return with its interval. ``labels`` name the knock-outs."""
    curves = {method: found for method, found in figures["methods"].items() if "area" in found}
    figure = PaperFigure((4.5 * (1 + bool(curves)), 3), layout="constrained")
    *deletion, returns = figure.subplots(1, 1 + bool(curves), squeeze=False)[0]
    for axes in deletion:
        for (method, found), (colour, marker) in zip(curves.items(), _LINES, strict=False):
            axes.plot(figures["fractions"], found["deletion_curve"], color=colour, marker=marker, label=method)
        axes.plot(figures["fractions"], found["random_curve"], "--", color="black", label="random")
        axes.set(
            title="A faithful map lies above random", xlabel="Share of the input deleted", ylabel="Change in the decision"
        )
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.legend()
    tests = {"blind": figures["blind"], **{labels[name]: found for name, found in figures["knock_outs"].items()}}
    for row, found in enumerate(tests.values()):
        if change := found["return_change"]:
            sides = [[change["mean"] - change["low"]], [change["high"] - change["mean"]]]
            returns.errorbar(change["mean"], row, xerr=sides, fmt="o", color=_LINES[0][0], capsize=3)
    answers = [f"{name}:\n{found['answer']}{' (episodes cut)' if found['cut'] else ''}" for name, found in tests.items()]
    returns.set_yticks(range(len(tests)), answers)
    returns.locator_params(axis="x", nbins=5)
    returns.axvline(0, color="black", linewidth=0.8)
    returns.set(title="Does the return fall?", xlabel="Change in return, with its interval", ylim=(len(tests) - 0.5, -0.5))
    figure.suptitle(f"{figures['policy']} on {figures['env']}")
    figure.keep_text_literal()
    return figure
