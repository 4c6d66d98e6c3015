"""Makes the NativeCode of a kernel in PTX, if the kernel can run from a module of its own."""

import re
import zlib
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass
from functools import cache, partial

from ..core.demangling import demangled, kernel_name
from ..core.directives import unknown_directive
from ..core.native import DEVICE_SERVICES, CType, NativeCode
from .flow import call_parts
from .module import Function, Module
from .operands import Operand, names_in
from .variables import is_compilers_own, may_be_written

_DEVICE_RUNTIME = re.compile(r"(__)?cuda(CDP\d|Launch|GetParameterBuffer|Graph)")
_NUMBERED = re.compile(r"(\$L__BB|__local_depot)\d+(_\d+|)")
_FUNCTION_POINTER = (
    "it uses a function pointer or a virtual call, and the address of a device function holds only "
    "in the module that defines it"
)


class Refusal(Exception):
    """The kernel stays generic, for the reason given."""


class Incomplete(Refusal):
    """The same, unless other files of relocatable code have what it lacks."""


def unaddressed(variable: str) -> str:
    return (
        f"it uses the variable {demangled(variable).rpartition('::')[2]}, which may change and has "
        "no address that host code can ask for. Make the variable const, or a __device__ variable "
        "at namespace scope that is not static"
    )


@dataclass(frozen=True)
class Cut:
    """One kernel with all that it reaches, by the names that they have in the user's module."""

    module: Module
    kernel: Function
    imports: tuple[str, ...]
    externals: tuple[str, ...]


@dataclass(frozen=True)
class _Uses:
    names: frozenset[str]  # in all instructions but calls
    callees: frozenset[str]


def _uses(function: Function) -> _Uses:
    operands, callees = set[Operand](), set[str]()
    for each in function.instructions():
        if each.opcode == "call":
            callees.add(call_parts(each)[1])
        else:
            operands.update(each.operands)
    return _Uses(frozenset(n for each in operands for n in names_in(each)), frozenset(callees))


class Cutter:
    """Takes the kernels out of one module."""

    def __init__(
        self,
        module: Module,
        addressed: Collection[str],
        externals: Container[str] = (),
        is_whole: bool = True,
    ) -> None:
        """`addressed` are the variables whose addresses the runtime can learn, and `externals` the
        functions that are left to link inputs. Unless it `is_whole`, it is relocatable code."""
        self.module = module.with_plain_locations()
        self._addressed = module.variables.keys() & addressed
        self._externals, self._is_whole = externals, is_whole
        self._uses: Callable[[Function], _Uses] = cache(_uses)
        self._may_be_written: Callable[[str], bool] = cache(partial(may_be_written, self.module))

    def _check_function(self, function: Function) -> None:
        name, functions = function.name, self.module.functions
        if function.is_defined:
            uses = self._uses(function)
            addressed = [functions[each] for each in uses.names if each in functions]
            if any(each.is_kernel for each in addressed):
                raise Refusal("it launches a kernel")
            if addressed or any(each not in functions for each in uses.callees):
                raise Refusal(_FUNCTION_POINTER)
        elif _DEVICE_RUNTIME.match(name):
            raise Refusal(f"it calls {name} of CUDA's device runtime")
        elif not (
            name in DEVICE_SERVICES or name in self._externals or name in self.module.aliases
        ):
            raise Incomplete(
                f"it calls '{kernel_name(name)}', which no file that proteus-cc compiled defines"
            )

    def _is_imported(self, name: str) -> bool:
        """If not, the kernel gets a variable of its own."""
        variable = self.module.variables[name]
        if variable.attribute or not variable.type[-1].isdigit():
            kind = "managed variable" if ".managed" in variable.attribute else "special variable"
            raise Refusal(f"it uses the {kind} {kernel_name(name)}. Use a __device__ variable")
        if variable.space == "shared" or name in self._addressed:
            return variable.space != "shared"
        held = self.module.mentioned_by(name)
        if any(each in self.module.functions for each in held):
            raise Refusal(_FUNCTION_POINTER)
        if any(each in self._addressed for each in held):
            raise Refusal(f"its table {kernel_name(name)} holds the address of a variable")
        if is_compilers_own(name):
            return False
        is_shared_with_others = variable.linkage and variable.space == "global"
        if variable.linkage == "extern" or (is_shared_with_others and not self._is_whole):
            raise Incomplete(unaddressed(name))
        if variable.space == "global" and self._may_be_written(name):
            raise Refusal(unaddressed(name))
        return False

    def cut(self, symbol: str) -> Cut:
        """Raises Refusal, or ParseError."""
        kernel = self.module.functions[symbol]
        if unknown := unknown_directive(kernel.directives):
            raise Refusal(f"it has the directive {unknown}, which this release does not know")
        if "debug" in self.module.target.replace(",", " ").split():
            raise Refusal("its build asks for device code that a debugger can follow, as -G does")
        imports, externals = [], []
        for name in self.module.reached_from(kernel.name, self._addressed):
            if name in self.module.functions:
                self._check_function(self.module.functions[name])
                externals += [name] * (name in self._externals)
            elif self._is_imported(name):
                imports.append(name)
        alone = self.module.excerpt(kernel.name, imports)
        return Cut(alone, kernel, tuple(imports), tuple(externals))

    def code(self, cut: Cut) -> NativeCode:
        """It has no folds, and no names of parameters."""
        reached = cut.module.functions.values()
        read = set[str]().union(*(self._uses(each).names for each in reached))
        names = dict(_stable_names(cut))
        return NativeCode(
            name=kernel_name(cut.kernel.name),
            symbol=names.get(cut.kernel.name, cut.kernel.name),
            is_kernel=True,
            bitcode=b"",
            ptx=zlib.compress(str(cut.module.renamed(names)).encode("latin-1"), 3),
            parameters=(),
            result=CType("void", 0, "void"),
            argument_sizes=tuple(each.size for each in cut.kernel.parameters),
            folds=(),
            imports=cut.imports,
            externals=cut.externals,
            reads_block=not read.isdisjoint(("%ntid", "%ntid.x", "%ntid.y", "%ntid.z")),
            reads_grid=tuple(not read.isdisjoint(("%nctaid", f"%nctaid.{a}")) for a in "xyz"),
            architecture=self.module.architecture,
            directives=cut.kernel.directives,
        )


def _stable_names(cut: Cut) -> Iterator[tuple[str, str]]:
    """A compiler's names hold a hash of the file's path, and numbers that count its other
    functions. These do not, so a cache entry outlives an edit elsewhere."""
    module = cut.module
    for number, function in enumerate(f for f in module.functions.values() if f.is_defined):
        if function.name.startswith(("_Z", "__nv_static_")):
            yield function.name, (name := "pj_kernel" if function.is_kernel else f"pj_f{number}")
            yield from ((p.name, f"{name}_param_{n}") for n, p in enumerate(function.parameters))
        numbered = filter(None, map(_NUMBERED.fullmatch, function.mentions()))
        yield from ((found[0], f"{found[1]}{number}{found[2]}") for found in numbered)
    copied = (name for name, each in module.variables.items() if each.space != "shared")
    for number, name in enumerate(each for each in copied if each not in cut.imports):
        if name.startswith(("_", "$")):
            yield name, f"pj_table{number}"
