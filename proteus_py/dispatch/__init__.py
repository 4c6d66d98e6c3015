"""What happens when a launch misses the native tables of runtime/python/plan.c.

`signature` reads the call, `recipe` lowers the kernel for it, `jobs` says what is folded, and
`specializations` finds or compiles the code. `dispatcher` joins them.

Under "auto", `watching` says what is still folded, and `autotuner` has the `candidates` built in
the `background`.
"""
