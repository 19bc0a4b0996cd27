"""An adapter for each family of SB3 policy. It puts any head in the right place, and names none."""
