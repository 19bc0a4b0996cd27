"""A file for each kind of attention behind the torso: its options at work, and its policy classes."""
