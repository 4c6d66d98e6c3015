"""Holds a program that proteus-cc built against the plain build of its sources."""

from toolchains import proteus_cc, run, run_program


def compare(folder, compiler, sources, *flags):
    """Returns the stats of each function. The first source has the annotations."""
    for name, text in sources.items():
        (folder / name).write_text(text)
    include = "-I" + proteus_cc("--include-dir").stdout.strip()
    first, *others = sources
    run(compiler, include, "-w", "-c", *others, "-o", "others.o", cwd=folder)
    rest = [*flags, first, "others.o", "-lm", "-o"]
    run(compiler, include, *rest, "plain", cwd=folder)
    assert proteus_cc(compiler, *rest, "jit", cwd=folder).stderr == ""
    outcome = run_program(folder / "jit")
    expected, actual = run(folder / "plain").stdout.splitlines(), outcome.stdout.splitlines()
    assert expected
    wrong = [f"{b} for {a}" for a, b in zip(expected, actual, strict=True) if a != b]
    assert not wrong, "\n".join(wrong)
    return outcome.stats["kernels"]
