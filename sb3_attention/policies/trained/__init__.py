"""Tools for a trained model, whether its policy is ours or not."""
