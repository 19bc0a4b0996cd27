"""What a zoo run folder holds: its settings and its episodes. Does not import torch, and runs nothing that it reads."""
