"""Turns the variables that a procedure's marks name into what each call reads."""

from dataclasses import replace

from proteus_py.core.folded_memory import padding_of
from proteus_py.core.fortran import EXTENT, LOWER_BOUND, STRIDE
from proteus_py.core.native import CType, Fold
from proteus_py.core.places import Place

from ..extraction import llvm
from ..extraction.aliasing import Aliases
from ..extraction.excerpt import Excerpt, entry_of
from ..extraction.stub import Stub
from .fir_types import NUMBERS
from .modifications import Modifications
from .stub_loads import StubLoads
from .variables import Variable, variables_in


class Unfoldable(Exception):
    """The text says why."""


class Folds:
    def __init__(self, stub: Stub, excerpt: Excerpt, modifications: Modifications) -> None:
        self._stub, self._excerpt, self._modifications = stub, excerpt, modifications
        self.loads = StubLoads(stub)
        self.folds: list[Fold] = []

    def _is_new(self, variable: Variable) -> bool:
        """Raises unless it can be folded."""
        if not variable.place and not variable.arguments:
            raise Unfoldable(
                "it has no value yet when the procedure is called; name an argument, or a variable "
                "of a module, a COMMON block or the host"
            )
        if reason := self._modifications.obstacle(variable):
            raise Unfoldable(reason)
        return all(fold.name != variable.name for fold in self.folds)

    def _read(self, variable: Variable, type_: CType, argument: int) -> Fold:
        """For what the stub has read."""
        assert variable.place
        root = variable.place.root
        if isinstance(root, str):
            if root not in self._excerpt.imports:
                raise Unfoldable("only a marked procedure that it calls uses it; name it there")
            root = self._excerpt.imports[root]
        padding, place = padding_of(type_, True), replace(variable.place, root=root)
        return Fold(variable.name, type_, argument, padding=padding, place=place)

    def _by_value(self, variable: Variable) -> None:
        type_ = variable.type
        if type_.kind not in (*NUMBERS, "complex"):
            raise Unfoldable(f"it is {type_.name} and is passed by value; pass it by reference")
        parts = [(f"%{name}", offset, part) for name, offset, part in type_.fields]
        for number, (suffix, offset, part) in enumerate(parts or [("", 0, type_)]):
            is_split = len(variable.arguments) > 1
            argument, c_type = variable.arguments[number * is_split], part.c_type
            fold = Fold(variable.name + suffix, c_type, argument, 0 if is_split else offset)
            if (fold := replace(fold, padding=padding_of(c_type, True))) not in self.folds:
                self.folds.append(fold)

    def _table(self, variable: Variable) -> None:
        type_, element = variable.type, variable.type.element
        if not element.is_plain:
            what = "its elements are" if type_.kind == "array" else "it is"
            raise Unfoldable(f"{what} {element.name}, which is not plain data of a fixed size")
        if not variable.descriptor and None in variable.extents:
            raise Unfoldable("its size is not known at the call; declare it with its extents")
        if variable.place and element.size and type_.size != 0:
            fold = self._read(variable, element.c_type, self.loads.pointer(variable.place))
            if type_.size is None or variable.descriptor:
                fold = replace(fold, count_argument=self.loads.count(variable), count_bytes=8)
            else:
                fold = replace(fold, count=type_.size // element.size)
            self.folds.append(replace(fold, indirect=True))

    def _value(self, variable: Variable) -> None:
        type_ = variable.type
        if type_.fields and not variable.arguments:
            self._all([part for name, _, _ in type_.fields if (part := variable.component(name))])
        elif not self._is_new(variable):
            return
        elif not variable.place:
            self._by_value(variable)
        elif type_.kind in NUMBERS:
            argument = self.loads.number(variable.place, type_.size or 0)
            self.folds.append(self._read(variable, type_.c_type, argument))
        else:
            self._table(variable)
            # Without its shape, no entry of the table could be told from another.
            if type_.kind == "array":
                self._shape(variable, with_extents=True)

    def _all(self, variables: list[Variable]) -> None:
        """Folds those that can be, before it tells of the first that cannot."""
        refusals = []
        for variable in variables:
            try:
                self._value(variable)
            except Unfoldable as refusal:
                refusals.append(f"as for '{variable.name}', {refusal}")
        if refusals:
            raise Unfoldable(refusals[0])

    def _shape(self, array: Variable, with_extents: bool) -> None:
        if array.type.kind != "array":
            raise Unfoldable("it is not an array of a fixed rank")
        if not array.descriptor:
            extents = array.extents if with_extents else array.extents[:-1]
            self._all([variable for extent in extents for variable in variables_in(extent)])
            return
        if not array.place:
            self._is_new(array)
        words = [("size", EXTENT)] * with_extents + [("stride", STRIDE)]
        if with_extents and array.descriptor.type.inner != array.type:
            words.append(("lbound", LOWER_BOUND))  # of an allocatable or a pointer
        for axis in range(len(array.type.extents)):
            for name, word in words:
                self._value(array.word(name, axis, word))

    def _presence(self, variable: Variable) -> None:
        name, place = f"present({variable.name})", variable.place
        is_own = place and isinstance(place.root, int) and "host_assoc" not in variable.attributes
        if place and is_own and all(fold.name != name for fold in self.folds):
            argument = self.loads.presence(int(place.root))
            self.folds.append(Fold(name, CType("bool", 1), argument, place=Place(place.root, ())))

    def add(self, what: str, variable: Variable) -> None:
        """`what` is value, shape or strides. Raises Unfoldable, perhaps after folding a part."""
        if "parameter" in variable.attributes:
            return
        if "optional" in variable.attributes and "%" not in variable.name:
            self._presence(variable)
        if what == "value":
            self._value(variable)
        else:
            self._shape(variable, what == "shape")

    def check_overlap(self) -> None:
        """Programs do pass one variable under two names, though the standard forbids it. They
        cannot so pass a descriptor, or whether an argument is present."""
        values = [fold for fold in self.folds if fold.place and "(" not in fold.name]
        if values:
            entry = entry_of(llvm.simplify(self._excerpt.parsed()))
            aliases = Aliases(entry, self._stub, self._excerpt, is_fortran=True)
            for fold in values:
                aliases.protect_place(fold)
