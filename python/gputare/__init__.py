"""Tells whether to trust a GPU benchmark's result. This package is a client of the gputare program."""
