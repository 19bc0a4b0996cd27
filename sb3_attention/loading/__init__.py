"""From a saved run or model to a live model and environment."""
