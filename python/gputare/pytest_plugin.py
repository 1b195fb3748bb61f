"""`pytest --gputare`."""
