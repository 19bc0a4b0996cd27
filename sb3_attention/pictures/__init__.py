"""From an episode's arrays to figures, video and the page. Nothing here imports torch."""
