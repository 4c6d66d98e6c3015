"""Where PTX's state spaces lie among LLVM's address spaces."""

from collections.abc import Collection, Sequence

from .... import ptx

GENERIC, GLOBAL, SHARED, CONSTANT = 0, 1, 3, 4


def pointer_to(space: int) -> str:
    return f"ptr addrspace({space})" if space else "ptr"


class Spaces:
    """Local memory and parameters are reached through generic pointers, as in clang's IR. LLVM
    finds their spaces again for whatever it cannot keep in registers."""

    def __init__(self, module: ptx.Module, imports: Collection[str]) -> None:
        # The program's constant bank cannot be reached from another module, so its variables are
        # read as the global memory behind it. One register may point to those and to our own.
        imported = (module.variables[name].space for name in imports if name in module.variables)
        self.numbers = {"global": GLOBAL, "shared": SHARED, "shared::cta": SHARED}
        self.numbers["const"] = GLOBAL if "const" in imported else CONSTANT
        self.numbers |= dict.fromkeys(("local", "param", "param::entry", "param::func"), GENERIC)

    def named_by(self, modifiers: Sequence[str]) -> int:
        return next((self.numbers[word] for word in modifiers if word in self.numbers), GENERIC)

    def respelled(self, modifiers: Sequence[str]) -> list[str]:
        """For an instruction that stays PTX, and gets one of our pointers."""
        moved = {word: "" for word, number in self.numbers.items() if number == GENERIC}
        moved |= {"const": "global"} if self.numbers["const"] == GLOBAL else {}
        return list(filter(None, (moved.get(word, word) for word in modifiers)))
