"""From a grid of runs to run folders, locally or on Slurm."""
