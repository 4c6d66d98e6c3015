"""Carries out `proteus-py inspect`."""

import argparse
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..compiler.targets import AMDGPU, family_of
from ..core.bundle import TypedCode, read_bundle
from ..core.code_digest import code_digest
from ..core.errors import CacheError, CompileError, ConfigError
from ..core.job import Compiled
from ..core.native import NativeCode
from ..core.packing import pack
from ..core.precompiled import Precompiled
from ..inspection.contents import Contents, read_file
from ..inspection.stages import Texts, generic_texts
from ..inspection.stored import Stored, cache_folders, code_entries, find_entry
from ..loading.images import ptx_of
from . import summaries
from .terminal import printable, takes_color

_Shown = Iterator[tuple[str, dict[str, Any]]]  # each as text, and for JSON


def _open(subject: str, folders: list[str] | None) -> Contents | Stored:
    is_key = re.fullmatch("[0-9a-fA-F]{2,64}", subject) and not os.path.isfile(subject)
    found = (
        find_entry(subject.lower(), folders or cache_folders()) if is_key else read_file(subject)
    )
    if isinstance(found, Stored) and found.members[2:3] == ("bundle",):  # which `pj.load` keeps
        return Contents(found.path, "bundle", read_bundle(found.members[0].binary, found.path))
    return found


def _named(contents: Contents, wanted: str) -> Contents:
    names = [str(getattr(item, "name", "")) for item in contents.items]
    fits = wanted.__eq__ if wanted in names else lambda name: wanted in name
    if not (kept := [i for i, name in zip(contents.items, names, strict=True) if fits(name)]):
        known = ", ".join(dict.fromkeys(names))
        raise ConfigError(f"{contents.path} has nothing named `{wanted}`; it has {known}")
    return replace(contents, items=tuple(kept))


def _item_text(item: object, stage: str | None) -> tuple[str, str] | None:
    """The stage and the text, with nothing folded. None if the item has no such stage."""
    if isinstance(item, TypedCode):
        return ("unoptimized", item.ir) if stage in (None, "unoptimized") else None
    if isinstance(item, Precompiled):
        ptx = None if family_of(item.target) is AMDGPU else ptx_of(item)
        compiled = Compiled(item.cubin, "", ptx)
        texts = Texts(item.name, item.target, compiled, None)
    elif isinstance(item, NativeCode) and (item.bitcode or item.ptx):
        if not item.is_kernel and stage in ("ptx", "sass"):
            return None
        texts = generic_texts(item)
    else:
        return None
    is_there = stage in (None, "assembly", *texts.stages)
    return (texts.stage_for(stage), texts.text(stage)) if is_there else None


def _texts(found: Contents | Stored, options: argparse.Namespace) -> _Shown:
    stage = options.text or None
    if isinstance(found, Stored):
        texts = found.texts.generic() if options.generic else found.texts
        about = {"name": texts.name, "target": texts.target, "stage": texts.stage_for(stage)}
        yield (text := texts.text(stage)), {**about, "text": text}
        return
    shown = [(item, own) for item in found.items if (own := _item_text(item, stage))]
    if not shown:
        raise CompileError(
            f"nothing in {found.path} has that stage. Host code has no PTX, and a kernel in Python "
            "or for NVRTC has no PTX or SASS until `proteus-py build --arch` adds a GPU's code"
        )
    for item, (own_stage, text) in shown:
        about = {key: summaries.item_summary(item)[key] for key in ("name", "target")}
        heading = "==> {name} for {target} <==\n".format(**about) if len(shown) > 1 else ""
        yield heading + text, {**about, "stage": own_stage, "text": text}


def _is_from(entry: Stored, contents: Contents) -> bool:
    if not any((getattr(item, "name", None),) == entry.members[1:2] for item in contents.items):
        return False
    if (known := entry.texts.provenance) and isinstance(known.job.code, NativeCode):
        digests = (code_digest(pack(item)) for item in contents.items)
        return code_digest(pack(known.job.code)) in digests
    return contents.kind == "bundle"  # Python wraps what it loads, so there only the name tells


def _entries_of(contents: Contents, options: argparse.Namespace) -> list[Stored]:
    folders = options.cache or cache_folders()
    if not (found := [entry for entry in code_entries(folders) if _is_from(entry, contents)]):
        raise CacheError(
            f"the cache ({', '.join(folders)}) has no specialization from {contents.path}; "
            "run it first, or name its cache with --cache"
        )
    wanted = options.diff
    return [entry for entry in found if wanted in entry.texts.stages] or found


def _diffs(found: Contents | Stored, options: argparse.Namespace) -> _Shown:
    against = _open(options.against, options.cache) if options.against else None
    if isinstance(against, Contents):
        raise ConfigError(f"--against takes a cache entry, and {against.path} is not one")
    for entry in [found] if isinstance(found, Stored) else _entries_of(found, options):
        texts = entry.texts
        diff = texts.diff(options.diff or None, against.texts if against else None)
        diff = replace(diff, titles=(printable(diff.titles[0]), printable(diff.titles[1])))
        show = diff.side_by_side if options.side_by_side else diff.unified
        heading = printable(f"==> {texts.name} for {texts.target}, {entry.key[:12]} <==")
        about = {"name": texts.name, "target": texts.target, "key": entry.key}
        text = show(context=None if options.full else 3, color=takes_color())
        yield f"{heading}\n{text}", about | vars(diff)


def inspect(options: argparse.Namespace) -> None:
    is_diff = options.diff is not None or options.against or options.side_by_side or options.full
    is_text = options.text is not None or options.generic
    if is_diff and is_text:
        raise ConfigError(
            "--text and --generic print one text, so they do not go with the options of a diff"
        )
    found = _open(options.subject, options.cache)
    if isinstance(found, Contents) and options.name:
        found = _named(found, options.name)
    if is_diff or is_text:
        shown = (_diffs if is_diff else _texts)(found, options)
        if options.json:
            print(json.dumps([data for _, data in shown], indent=2))
            return
        for text, _ in shown:
            print(printable(text) if is_text else text, flush=True)
        return
    if isinstance(found, Stored):
        text = summaries.entry_text(summary := summaries.entry_summary(found))
    else:
        text = summaries.file_text(summary := summaries.file_summary(found))
    print(json.dumps(summary, indent=2) if options.json else text)
