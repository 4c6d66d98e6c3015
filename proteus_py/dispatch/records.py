"""Turns what a kernel recorded into printed text, or into an error."""

import struct
import sys
import warnings
from collections.abc import Sequence

from ..core.abi import FAULT_SITE
from ..core.errors import LaunchError, ProteusWarning
from ..frontend.model.objects import rebuild
from ..frontend.source.program import Site


def report(kernel: str, sites: Sequence[Site], records: bytes, cut_short: bool = False) -> None:
    failure, start = None, 0
    while start < len(records):
        number, length = struct.unpack_from("II", records, start)
        if number == FAULT_SITE:
            reason = records[start + 8 :].partition(b"\0")[0].decode(errors="replace")
            failure, start = f"{kernel}: {reason}", start + 8 + 8 * length
            continue
        site, end = sites[number], start + 8 + 8 * length
        text = site.text(*rebuild(site.values, records[start + 8 : end]))
        if site.is_failure:
            failure = f"{kernel}: {text}\n{site.place}"
        else:
            sys.stdout.write(text)
        start = end
    if cut_short:
        warnings.warn(f"{kernel} printed more than its log holds", ProteusWarning, stacklevel=3)
    if failure:
        raise LaunchError(failure)
