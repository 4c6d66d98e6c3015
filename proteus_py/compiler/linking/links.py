"""What one compile has to link."""

from ...core.frozen import frozen
from ...core.job import KernelCode
from ...core.link_input import External, LinkInput
from ...core.native import NativeCode


@frozen
class Links:
    caller: str  # the kernel's name
    inputs: tuple[LinkInput, ...]
    externals: tuple[External, ...] = ()


def links_of(code: KernelCode | NativeCode) -> Links | None:
    """None if it is complete as it is."""
    if isinstance(code, NativeCode):
        return Links(code.name, code.link) if code.link or code.externals else None
    natives = [links_of(builds[0]) for builds in code.linked if not isinstance(builds, str)]
    inputs = [*code.inputs, *(each for links in filter(None, natives) for each in links.inputs)]
    return (
        Links(code.name, tuple(inputs), code.externals) if code.externals or any(natives) else None
    )


def stub_name(number: int) -> str:
    """What IR and PTX call an external function until its definition is known."""
    return f"pj_extern_{number}"
