"""Gives each `proteus::shared_array` the size that it is asked for, where that is a constant."""

import re
from collections import defaultdict

from ...core.ir_syntax import NAME, closing, split, value_of
from .text import GLOBAL

MARKER = "@__proteus_shared_array"

_CALL = re.compile(rf"^\s*(%{NAME}) = .*call .*{MARKER}(\(.*)$", re.MULTILINE)
_DECLARATION = re.compile(rf"^declare .*{MARKER}\(.*$", re.MULTILINE)
_POINTER = re.compile(r"^ptr (?:(?:noundef|nonnull|align \d+|dereferenceable\w*\(\d+\)) )*")


def _resized(module: str, storage: str, size: int) -> str:
    definition = rf"^({re.escape(storage)} = .*\bglobal ).* (?:undef|poison|zeroinitializer)\b"
    return re.sub(definition, rf"\1[{max(size, 1)} x i8] undef", module, flags=re.MULTILINE)


def size_shared_arrays(module: str) -> str:
    requests: defaultdict[str, list[str]] = defaultdict(list)

    def storage_itself(call: re.Match[str]) -> str:
        storage, size = split(call[2][1 : closing(call[2], 0)])
        named = GLOBAL.search(storage)
        requests[named[0] if named else ""].append(value_of(size))
        return f"{call[1]} = getelementptr i8, ptr {_POINTER.sub('', storage)}, i64 0"

    module = _DECLARATION.sub("", _CALL.sub(storage_itself, module))
    mentions = GLOBAL.findall(module)
    for storage, sizes in requests.items():
        # One that is mentioned elsewhere, too, may reach a request through a variable.
        is_alone = mentions.count(storage) == len(sizes) + 1
        if is_alone and all(map(str.isdecimal, sizes)):
            module = _resized(module, storage, max(map(int, sizes)))
    return module
