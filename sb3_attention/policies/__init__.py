"""The SB3 side of the networks. A network is a torso and a head, and a family fits the two to its algorithms."""

from sb3_attention.policies.families import off_policy
from sb3_attention.policies.gpu import buffers, graphs
from sb3_attention.policies.heads import gates, plain, queries
from sb3_attention.policies.migrations import keep_importable
from sb3_attention.policies.torsos import cnn, tokens

keep_importable(off_policy, buffers, graphs, gates, plain, queries, cnn, tokens)
