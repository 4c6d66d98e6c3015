"""What `inspect` says of an item or a cache entry: plain data for JSON, and the same as text."""

import contextlib
import hashlib
import json
from typing import Any

from ..core.bundle import TypedCode
from ..core.cuda_kernel import CudaKernel
from ..core.native import Declined, NativeCode
from ..core.packing import pack
from ..core.precompiled import Precompiled
from ..inspection.contents import Contents
from ..inspection.stored import Stored
from ..inspection.text_table import text_table
from ..loading.c_types import spelled
from .terminal import kind_shown, printable, size

Summary = dict[str, Any]


def _annotation(text: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(described := json.loads(text), str):
            return described
        if isinstance(described, list):
            return f"Array[{', '.join(str(part) for part in described if part is not None)}]"
    return text


def _native(code: NativeCode) -> Summary:
    reads = ["block"] * code.reads_block + ["grid"] * any(code.reads_grid)
    form, contents = ("PTX", code.ptx) if code.ptx else ("bitcode", code.bitcode)
    if isinstance(code, CudaKernel):
        form, contents = ("source", pack(code.source)) if code.source else ("LTO IR", code.lto_ir)
    return {
        "kind": "kernel" if code.is_kernel else "function",
        "form": form,
        "symbol": code.symbol,
        "target": code.architecture or "cpu",
        "parameters": [{"name": p.name, "type": spelled(p.type)} for p in code.parameters]
        * (not code.is_fortran or bool(code.procedure)),
        "folds": [fold.name for fold in code.folds],
        "reads": reads,
        "imports": list(code.imports),
        "guessed": code.is_guessed,
        "fastmath": code.fastmath,
        "bytes": len(contents),
    }


def _typed(code: TypedCode) -> Summary:
    return {
        "kind": "kernel" if code.is_kernel else "function",
        "form": "Python",
        "target": code.device or "any",
        "parameters": [{"name": name, "type": _annotation(text)} for name, text in code.parameters],
        "folds": list(code.specialize),
        "fastmath": code.fastmath,
        "bytes": len(code.ir),
    }


def _precompiled(code: Precompiled) -> Summary:
    figures = {name: getattr(code, name) for name in ("registers", "spill_bytes", "shared_bytes")}
    form = {"kind": "kernel", "form": "precompiled", "target": code.target}
    return {**form, **figures, "bytes": len(code.cubin)}


def item_summary(item: object) -> Summary:
    if isinstance(item, NativeCode):
        own = _native(item)
    elif isinstance(item, TypedCode):
        own = _typed(item)
    elif isinstance(item, Precompiled):
        own = _precompiled(item)
    elif isinstance(item, Declined):
        own = {"kind": "kernel", "form": "generic", "target": item.architecture, "bytes": 0}
        own["reason"] = item.reason
    else:
        own = {"kind": "", "form": type(item).__name__, "target": "", "bytes": len(pack(item))}
    digest = hashlib.sha256(pack(item)).hexdigest()
    return {"name": str(getattr(item, "name", "")), **own, "digest": digest}


def file_summary(contents: Contents) -> Summary:
    items = [item_summary(item) for item in contents.items]
    return {"version": 1, "path": contents.path, "kind": contents.kind, "items": items}


def file_text(summary: Summary) -> str:
    rows = [["kind", "form", "target", "size", "folds", "name"]]
    for item in summary["items"]:
        name = item["name"]
        if item.get("parameters"):
            name += (
                f"({', '.join('{type} {name}'.format(**p).strip() for p in item['parameters'])})"
            )
        if "reason" in item:
            name += f", because {item['reason']}"
        folds = ", ".join(item.get("folds", ())) + " (chosen by --auto)" * bool(item.get("guessed"))
        rows.append(
            [item["kind"], item["form"], item["target"], size(item["bytes"]), folds or "-", name]
        )
    return printable(f"{summary['path']}: {summary['kind']}\n") + text_table(rows)


def entry_summary(entry: Stored) -> Summary:
    summary: Summary = {"version": 1, "path": entry.path, "kind": entry.kind, "key": entry.key}
    if entry.kind == "toolchain":
        return summary | {"toolchain": str(entry.members[0].get("name"))}
    if entry.kind != "code":
        return summary
    texts = entry.texts
    compiled = texts.compiled
    summary |= {"name": texts.name, "target": texts.target}
    if known := texts.provenance:
        shape = known.job.shape
        summary |= {"constants": known.constants, "block": shape.block, "grid": shape.grid}
        summary["tuning"] = known.job.tuning
    figures = ("registers", "spill_bytes", "stack_bytes", "shared_bytes", "occupancy", "calls")
    return summary | {
        **{name: getattr(compiled, name) for name in figures},
        "binary_bytes": len(compiled.binary),
        "compile_seconds": compiled.seconds,
        "stages": dict(compiled.stages),
        "texts": texts.stages,
    }


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_shown(each)}" for name, each in value.items())
    if isinstance(value, tuple):
        is_known = any(each is not None for each in value)
        return ", ".join(_shown(each) or "any" for each in value) if is_known else ""
    if isinstance(value, float):
        return f"{value:.3g}"
    return "" if value is None else " ".join(str(value).split())


def entry_text(summary: Summary) -> str:
    summary = summary | {"kind": kind_shown(summary["kind"])}
    shown = ((name, _shown(value)) for name, value in summary.items() if name != "version")
    return text_table([[name.replace("_", " "), text] for name, text in shown if text])
