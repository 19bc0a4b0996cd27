"""What each kind of map is called, and what it shows. "Attention" is only ever a weight that the network itself computes."""

from typing import NamedTuple


class Legend(NamedTuple):
    """
    :param unit: The title of its colour bar.
    :param headline: A figure's title, with room for what its ``part`` and its ``score`` are.
    """

    title: str
    unit: str
    sentence: str
    headline: str = ""


LEGENDS = {
    "grad-cam": Legend(
        "Grad-CAM",
        "support for the network's output",
        "Where the convolutions find features that on average raise the score; it does not show what lowers it.",
        "the places that raise {score}, by Grad-CAM",
    ),
    "hires-cam": Legend(
        "HiResCAM",
        "support for the network's output",
        "How much the features at each position raise the score; it does not show what lowers it.",
        "the places that raise {score}, by HiResCAM",
    ),
    "blur": Legend(
        "Perturbation",
        "change in the network's output",
        "How far the score moves when one patch is blurred; it does not show which way, or if the choice would change.",
        "how far {score} moves when a patch is blurred",
    ),
    "zero": Legend(
        "Perturbation",
        "change in the network's output",
        "How far the score moves when one part is set to zero; it does not show which way, or if the choice would change.",
        "how far {score} moves when an input is set to zero",
    ),
    "weights": Legend(
        "Attention",
        "attention weight",
        "The weight that the network gives each part of its input; it does not show that the decision depends on that part.",
        "the attention weight on each {part}",
    ),
    "received": Legend(
        "Self-attention received",
        "mean weight received",
        "How much weight each place gets from all places; it is the same for every action, and does not show what decided.",
        "the self-attention that each {part} receives",
    ),
    "position": Legend(
        "Self-attention from one position",
        "attention weight",
        "The weight that the outlined position gives each other one; it does not show that the decision depends on them.",
    ),
    "memory": Legend(
        "the earlier steps that each decision drew on",
        "attention weight",
        "The weight that a step gives each earlier one; it does not show that the decision depends on it.",
    ),
}
DIFFERENCE = "{} minus the actions' mean"
#: Differences below this share of the largest weight are not worth a colour.
SAME_WITHIN = 0.001
SAME = f"The actions' weights are the same, to within {SAME_WITHIN:.1%}."


def age_name(age: int) -> str:
    """Of a stacked frame, or a remembered step, that is so many steps old."""
    return "this step" if age == 0 else f"{age:,} {'step' if age == 1 else 'steps'} ago"
