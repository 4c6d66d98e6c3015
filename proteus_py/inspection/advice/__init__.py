"""Which arguments are worth folding, and which folded ones are not.

The stats say which arguments stayed the same. `subjects.py` finds the kernel's generic IR,
`work.py` lists what a thread does in it, and `costs.py` prices that for each set of folded names.
`findings.py` picks the names, and `wording.py` puts them into sentences. Only a reader of the stats
pays for any of this.
"""
