"""RL Zoo glue. The start-up hook imports this file, so it imports nothing."""
