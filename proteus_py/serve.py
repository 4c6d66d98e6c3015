"""Programs of release 0.1 run this file as their worker, and show what it says."""

raise SystemExit("the program was built by an older proteus-cc; build it again with this one")
