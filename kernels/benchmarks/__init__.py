"""Each module is a program that measures us and a peer in one run, and checks the results."""
