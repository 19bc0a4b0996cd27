"""The SB3 side of the networks. A network is a torso and a head, and a family fits the two to its algorithms."""

import sys

from sb3_attention.policies.gpu import buffers, graphs
from sb3_attention.policies.heads import queries
from sb3_attention.policies.torsos import cnn, tokens

# Saved models name these modules.
for _name, _module in {"buffers": buffers, "graphs": graphs, "queries": queries, "extractors": cnn, "tokens": tokens}.items():
    sys.modules[f"{__name__}.{_name}"] = _module
