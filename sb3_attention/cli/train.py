"""``sb3-attention train``. The start-up hook runs this module in place of ``rl_zoo3.train``."""

import sys
from collections.abc import Sequence

from sb3_attention.cli import main


def run(argv: Sequence[str]) -> None:
    from sb3_attention.zoo.train import train

    train(argv, prog="sb3-attention train")


if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
