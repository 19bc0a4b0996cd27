"""What makes PPO and A2C quick on a GPU."""
