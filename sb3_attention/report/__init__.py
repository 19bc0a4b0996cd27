"""From episodes to scores, tables and plots. Does not import torch."""
