"""The CPU back end: each launch is a loop over its threads, in an object file."""
