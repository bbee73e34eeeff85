"""The kinds of term: how each turns the design's columns into a block of parameters."""
