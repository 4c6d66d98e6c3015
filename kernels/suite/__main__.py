"""Compares proteus-py with nvcc, and with NVRTC given the same constants, on ten kinds of work."""

import argparse
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import proteus_py as pj

from ..measuring import print_table
from . import compile_time, program_time, rivals
from .case import Case
from .catalog import CASES, GROUPS
from .chart import chart
from .report import Part, Times, speedups, table

PARTS = {
    "compile": Part("Cold compile", "ms", (("NVRTC", "ours"),)),
    "kernels": Part(
        "Kernel",
        "ms",
        (("nvcc", "generic"), ("nvcc", "folded"), ("nvcc", "ours"), ("NVRTC", "ours")),
    ),
    "cuda": Part(
        "Kernel",
        "ms",
        (("nvcc", "annotated"), ("nvcc", "unannotated"), ("annotated", "unannotated")),
    ),
    "templates": Part("Kernel", "ms", (("nvcc", "template"), ("template", "ours"))),
    "programs": Part("Whole program", "s", (("nvcc", "cold"), ("nvcc", "warm"))),
}
SERIES = {"generic": "Ours, generic", "NVRTC": "NVRTC, constants pasted", "ours": "Ours"}


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m kernels.suite", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
    )
    parser.add_argument("--chart", type=Path, default=Path("suite.svg"), help="of kernel times")
    parser.add_argument("--seconds", type=float, default=2, help="of nvcc's whole programs")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(CASES)}")
    if set(options.parts) != {"compile"} and not pj.gpu_available():
        parser.error("there is no GPU, so only `--parts compile` can run")
    return options


def _gpu() -> tuple[str, str]:
    """Its name and its target."""
    if not pj.gpu_available():
        return "no GPU", "sm_90"
    from .kernel_time import device  # needs CuPy

    return device()


def _print(part: str, times: Times, cases: dict[str, Case]) -> None:
    groups = {
        group: [cases[name].title for name in members]
        for group, members in GROUPS.items()
        if members.keys() < cases.keys()
    }
    shown = {rival for pair in PARTS[part].ratios for rival in pair}
    times = {row: {name: own[name] for name in own if name in shown} for row, own in times.items()}
    print_table(table(PARTS[part], times, groups))


def _print_winners(cases: dict[str, Case]) -> None:
    rows = [["Kernel", "Winner", "Candidates timed"]]
    for name, case in cases.items():
        for kernel in (launch.kernel for launch in case.launches):
            rows += [
                [
                    f"{name}: {kernel.__name__}",
                    c.winner + ("" if c.settled else ", not settled"),
                    str(len(c.seconds)),
                ]
                for c in kernel.choices
            ]
    print_table(rows)


def _run_on_gpu(options: argparse.Namespace, cases: dict[str, Case], gpu: str, target: str) -> None:
    from . import kernel_time  # needs CuPy

    table_driven = {case.title for name, case in cases.items() if name in GROUPS["table-driven"]}

    def build(case: Case) -> dict[str, rivals.Rival]:
        built: dict[str, rivals.Rival] = {"nvcc": rivals.nvcc(case, target)}
        if "kernels" in options.parts:
            built["NVRTC"] = rivals.nvrtc(case, target)
            built["generic"] = rivals.unspecialized(case)
            built["folded"] = rivals.folded(case, target)
        if {"kernels", "templates"}.intersection(options.parts):
            built["ours"] = rivals.specialized(case)
        if "cuda" in options.parts:
            built["annotated"] = rivals.annotated(case, target)
            built["unannotated"] = rivals.unannotated(case, target)
        if "templates" in options.parts and case.title in table_driven:
            built["template"] = rivals.template(case, target)
        return built

    with ThreadPoolExecutor() as pool:
        built = dict(zip(cases, pool.map(build, cases.values()), strict=True))
    times = {case.title: kernel_time.measure(case, built[name]) for name, case in cases.items()}
    if "kernels" in options.parts:
        _print("kernels", times, cases)
        _print_winners(cases)
        series = {label: speedups(times, "nvcc", rival) for rival, label in SERIES.items()}
        options.chart.write_text(chart(f"Kernel speed against nvcc -O3, on {gpu}", series))
    if "cuda" in options.parts:
        _print("cuda", times, cases)
    if templated := {title: own for title, own in times.items() if "template" in own}:
        _print("templates", templated, cases)
    if "programs" in options.parts:
        del os.environ["PROTEUS_JIT"], os.environ["PROTEUS_CACHE_DIR"]
        programs = {
            case.title: program_time.measure(
                case, built[name]["nvcc"], times[case.title]["nvcc"], options.seconds
            )
            for name, case in cases.items()
        }
        _print("programs", programs, cases)


def main() -> None:
    options, (gpu, target) = _options(), _gpu()
    print(f"{gpu}, {target}\n", flush=True)
    with ThreadPoolExecutor() as pool:
        names = options.names or list(CASES)
        cases = dict(zip(names, pool.map(lambda name: CASES[name](), names), strict=True))
    if "compile" in options.parts:
        times = {case.title: compile_time.measure(case, target) for case in cases.values()}
        _print("compile", times, cases)
    if set(options.parts) != {"compile"}:
        with tempfile.TemporaryDirectory() as folder:
            pj.configure(jit="tune", cache_dir=folder)  # no earlier result is taken on trust
            os.environ.update(PROTEUS_JIT="tune", PROTEUS_CACHE_DIR=folder)  # for the libraries
            _run_on_gpu(options, cases, gpu, target)


if __name__ == "__main__":
    main()
