"""The SB3 side of the networks. A network is a torso and a head, and a family fits the two to its algorithms."""

import sys
from types import ModuleType

from sb3_attention.policies.families import off_policy
from sb3_attention.policies.gpu import buffers, graphs
from sb3_attention.policies.heads import gates, plain, queries
from sb3_attention.policies.torsos import cnn, tokens

# Models that releases up to 6bf429a saved name their classes by these modules. One stand-in answers for them all.
_moved = ModuleType(f"{__name__}.moved")
for _home in (off_policy, buffers, graphs, gates, plain, queries, cnn, tokens):
    vars(_moved).update({name: each for name, each in vars(_home).items() if isinstance(each, type)})
for _name in ("actor_critic", "buffers", "continuous", "contrib", "extractors", "graphs", "q_learning", "queries", "tokens"):
    sys.modules[f"{__name__}.{_name}"] = _moved
