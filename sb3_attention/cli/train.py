"""``sb3-attention train``. The start-up hook runs this module in place of ``rl_zoo3.train``."""

import sys
from collections.abc import Sequence

from sb3_attention.cli import main


def run(argv: Sequence[str]) -> None:
    from sb3_attention.zoo.flags import parse_flags
    from sb3_attention.zoo.manager import set_up
    from sb3_attention.zoo.run import describe_run
    from sb3_attention.zoo.trial import try_out

    manager = set_up(try_out(describe_run(parse_flags(argv))).run)
    if manager.model is not None:
        manager.learn(manager.model)
        manager.save_trained_model(manager.model)


if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
