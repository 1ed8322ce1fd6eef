"""Models that ask for too much, each tried in a child process with capped memory and time."""
