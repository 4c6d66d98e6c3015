"""The choice among candidates, on simulated times."""

import ctypes as c
import json
import random
from types import SimpleNamespace

import pytest


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


Traits = struct(
    has_integers=c.c_bool,
    has_floats=c.c_bool,
    has_tables=c.c_bool,
    eager=c.c_bool,
    thorough=c.c_bool,
    block_threads=c.c_int,
    overhead=c.c_double,
    block_width=c.c_int,
    multiprocessors=c.c_int,
    blocks=c.c_float,
)
Build = struct(
    seconds=c.c_double,
    registers=c.c_int,
    no_loop=c.c_bool,
    fingerprint=c.c_uint64,
    max_threads=c.c_int,
    has_spills=c.c_bool,
    instructions=c.c_int,
    hints=c.c_int,
    safety=c.c_int,
)
Outcome = struct(seconds=c.c_double, timed=c.c_long, builds=c.c_long, grace=c.c_double)
Timer = c.CFUNCTYPE(c.c_double, c.c_char_p, c.c_long)
Builder = c.CFUNCTYPE(c.c_long, c.c_char_p, c.POINTER(Build))


class Kernel:
    """`costs` are relative to the generic kernel's. Other candidates cost what the fold does."""

    def __init__(self, policy, costs, seconds=1e-3, work=lambda _: 1, **traits):
        self.policy, self.costs, self.seconds, self.work = policy, costs, seconds, work
        self.traits = Traits(**{"eager": True, "block_threads": 256, **traits})
        self.stored = c.create_string_buffer(1 << 14)
        self.cached, self.broken, self.twins = set(), set(), set()
        self.launched = 0

    def cost(self, name):
        return 1 if name == "generic" else self.costs.get(name, self.costs["folded"])

    def run(self, launches, lag=0, compile_launches=20, keeps_builds=True, trusts=False):
        ran, ideal = [], 0

        def time_of(name, _):
            nonlocal ideal
            ran.append(name.decode())
            self.launched += 1
            ideal += (work := self.seconds * self.work(self.launched))
            return work * self.cost(ran[-1])

        def build(name, result):
            name = name.decode()
            cap = name.partition("registers=")[2].partition("+")[0]
            result[0] = Build(0.2, int(cap or 151), False, name in self.twins)
            wait = -1 if name in self.broken else 0 if name in self.cached else compile_launches
            if keeps_builds and wait > 0:
                self.cached.add(name)
            return wait

        outcome, text = Outcome(), c.create_string_buffer(4096)
        sizes = c.c_long(launches), c.c_long(lag), c.c_bool(trusts)
        rest = Timer(time_of), Builder(build), c.byref(outcome), text, c.c_size_t(len(text))
        self.policy.simulate(c.byref(self.traits), self.stored, *sizes, *rest)
        result = json.loads(b"{%s}" % text.value)
        counts = {name: getattr(outcome, name) for name in ("timed", "builds", "grace")}
        return SimpleNamespace(**result, **counts, ran=ran, cost=outcome.seconds / ideal)


def outliers(rng):
    return lambda _: rng.gauss(1, 0.005) * (20 if rng.random() < 0.05 else 1)


WORKS = {
    "steady": lambda rng: lambda _: rng.gauss(1, 0.003),
    "noisy": lambda rng: lambda _: rng.lognormvariate(0, 0.1),
    "outliers": outliers,
    "growing": lambda rng: lambda n: rng.gauss(1, 0.003) * (1 + n / 100),
    "shrinking": lambda rng: lambda n: rng.gauss(1, 0.003) * (0.3 + 3 * 0.98**n),
    "alternating": lambda rng: lambda n: rng.gauss(1, 0.003) * (0.2, 2)[n % 2],
    "cycling": lambda rng: lambda n: rng.gauss(1, 0.003) * (3, 1, 0.3, 0.1, 0.3, 1)[n % 6],
    "stepping": lambda rng: lambda n: rng.gauss(1, 0.003) * (2, 0.5)[n // 37 % 2],
    "erratic": lambda rng: lambda _: rng.lognormvariate(0, 0.5),
}


def trials(policy, costs, work, launches, seeds=12):
    for seed in range(seeds):
        rng = random.Random(seed)
        kernel = Kernel(policy, costs, work=WORKS[work](rng))
        yield kernel.run(launches, rng.choice([0, 0, 3, 50]), rng.randrange(1, 60))


@pytest.mark.parametrize("work", WORKS)
def test_a_slower_fold_never_wins_and_trying_it_costs_little(policy, work):
    for cost in (1.04, 2):
        for run in trials(policy, {"folded": cost}, work, 2000):
            assert run.winner == "generic" and "folded" in run.ran
            assert run.cost < 1.05


@pytest.mark.parametrize("work", WORKS)
def test_a_faster_fold_wins(policy, work):
    gain = {"noisy": 0.85, "erratic": 0.6}.get(work, 0.95)
    winners = [run.winner for run in trials(policy, {"folded": gain}, work, 6000)]
    assert "generic" not in winners


def test_a_tie_goes_to_the_generic_kernel(policy):
    assert {run.winner for run in trials(policy, {"folded": 0.997}, "steady", 3000)} == {"generic"}


def test_winning_the_short_launches_does_not_make_up_for_losing_the_long_ones(policy):
    kernel = Kernel(policy, {}, work=lambda n: 50 if n % 5 == 0 else 1)
    kernel.cost = lambda name: 1 if name == "generic" else 2 if kernel.launched % 5 == 0 else 0.8
    assert sum(kernel.run(3000).cost for _ in range(5)) / 5 < 1.05


def test_a_clear_loser_is_dropped_at_once(policy):
    assert Kernel(policy, {"folded": 2}, seconds=0.1).run(100).ran.count("folded") == 1
    assert Kernel(policy, {"folded": 2}).run(500).ran.count("folded") <= 3


def test_a_first_run_of_a_few_long_launches_risks_none(policy):
    kernel = Kernel(policy, {"folded": 2}, seconds=1)
    assert kernel.run(10, compile_launches=1).cost == 1
    assert "folded" in kernel.run(10).ran


def test_the_search_combines_what_helps_and_goes_on_past_a_loser(policy):
    costs = {"folded": 1.9, "registers=128": 1.1, "registers=128+unroll=less": 0.8}
    kernel = Kernel(policy, costs)
    run = kernel.run(10_000)
    assert (run.winner, run.settled) == ("registers=128+unroll=less", True)
    assert run.seconds["generic"] / run.seconds[run.winner] == pytest.approx(1.25, rel=1e-3)
    again = kernel.run(100)
    assert (set(again.ran), again.timed, again.builds) == ({run.winner}, 0, 0)


@pytest.mark.parametrize(
    ("threads", "caps"), [(256, {128, 80}), (128, {128, 96}), (32, {128, 96}), (0, set())]
)
def test_each_cap_is_the_largest_that_fits_more_blocks(policy, threads, caps):
    run = Kernel(policy, {"folded": 0.5}, block_threads=threads).run(3000)
    assert {int(n[10:]) for n in run.seconds if n.startswith("registers=")} == caps


def test_subsets_leave_out_only_kinds_of_constants_that_there_are(policy):
    run = Kernel(policy, {"folded": 1.5, "fold=floats": 0.7}, has_integers=True).run(5000)
    assert run.winner == "fold=floats" and "fold=integers" not in run.ran


def test_compiles_follow_the_time_that_a_kernel_takes(policy):
    def builds(seconds, launches, **traits):
        return Kernel(policy, {"folded": 0.5}, seconds, **traits).run(launches).builds

    assert builds(1e-5, 1000, eager=False) == 0
    assert builds(10, 1, eager=False) == 0  # the key may never come again
    assert builds(1e-4, 1000, eager=False) == builds(1e-5, 1000) == 1
    assert 1 < builds(1e-3, 500) < builds(1e-3, 5000)
    assert builds(1e-4, 1000, thorough=True) == builds(1e-3, 5000)


def test_a_launch_bound_kernel_settles_after_one_comparison(policy):
    run = Kernel(policy, {"folded": 1}, seconds=3e-6).run(1000)
    assert run.settled and run.builds == 1 and run.timed < 25


def test_the_events_around_short_launches_count_against_the_trials(policy):
    rng, gpu = random.Random(0), {"blocks": 100, "multiprocessors": 10}
    kernel = Kernel(policy, {"folded": 1}, 12e-6, WORKS["erratic"](rng), **gpu)
    assert 50 < kernel.run(10_000).timed < 300


def test_waiting_for_a_compile_costs_few_timings(policy):
    assert Kernel(policy, {"folded": 0.5}).run(20_000, compile_launches=10**6).timed < 40


@pytest.mark.parametrize("launches", [1, 2, 5])
@pytest.mark.parametrize(("cost", "winner"), [(0.8, "folded"), (2, "generic")])
def test_a_kernel_with_few_launches_settles_over_a_few_runs(policy, launches, cost, winner):
    for seed in range(5):
        kernel = Kernel(policy, {"folded": cost}, 0.5, WORKS["steady"](random.Random(seed)))
        runs = [kernel.run(launches, lag=launches) for _ in range(12)]
        assert {run.winner for run in runs[4:]} == {winner}
        assert runs[-1].settled and runs[-1].timed == 0


@pytest.mark.parametrize("cost", [0.05, 2])
def test_a_program_that_queues_all_its_launches_is_never_much_slower(policy, cost):
    terrible = dict.fromkeys(["unroll=less", "unroll=more", "registers=80"], 10 * min(cost, 1))
    work = WORKS["steady"](random.Random(0))
    kernel = Kernel(policy, {"folded": cost, **terrible}, 3e-3, work)
    runs = [kernel.run(700, lag=700, compile_launches=690) for _ in range(14)]
    assert max(run.cost for run in runs[:2]) < 1.03
    assert max(run.cost for run in runs[2:]) < (1.05 if cost > 1 else 1.2 * cost)
    assert runs[-1].settled


def test_tuning_a_program_that_queues_all_its_launches_takes_a_run_for_each_round(policy):
    work = WORKS["steady"](random.Random(0))
    kernel = Kernel(policy, {"folded": 0.8}, work=work, thorough=True)
    runs = [kernel.run(400, lag=400, compile_launches=1) for _ in range(2)]
    assert [(run.winner, run.settled) for run in runs] == [("folded", False), ("folded", True)]


def test_smaller_inputs_in_later_runs_do_not_crown_a_loser(policy):
    for change in range(1, 8):
        kernel = Kernel(policy, {"folded": 1.3}, 1, lambda n, change=change: 0.1 + (n <= change))
        assert {kernel.run(1).winner for _ in range(30)} == {"generic"}


def test_exit_waits_longer_only_for_a_compile_that_would_never_end_otherwise(policy):
    long, brief = (Kernel(policy, {"folded": 0.5}, seconds) for seconds in (3, 1e-5))
    assert [long.run(1, keeps_builds=False).grace for _ in range(2)] == pytest.approx([0.06, 2])
    assert [brief.run(1, keeps_builds=False).grace for _ in range(2)] == pytest.approx([0.04, 0])


def test_a_failed_build_settles_nothing(policy):
    kernel = Kernel(policy, {"folded": 0.5})
    kernel.broken = {"folded"}
    for run in [kernel.run(1000) for _ in range(6)]:
        assert set(run.ran) == {"generic"} and not run.settled and run.timed < 10
    kernel.broken = set()
    assert kernel.run(3000).winner == "folded"
    kernel.broken = {"folded"}
    assert set(kernel.run(100).ran) == {"generic"}
    kernel.broken = set()
    assert set(kernel.run(100).ran) == {"folded"}


def test_a_variation_that_never_builds_is_given_up(policy):
    kernel = Kernel(policy, {"folded": 0.5})
    kernel.broken = {"unroll=more"}
    assert [kernel.run(3000).settled for _ in range(6)][-2:] == [True, True]


def test_a_candidate_with_the_code_of_another_is_not_run(policy):
    kernel = Kernel(policy, {"folded": 0.5})
    kernel.twins = {"folded", "unswitch"}
    run = kernel.run(3000)
    assert "unswitch" in kernel.cached and "unswitch" not in run.ran and run.settled


@pytest.mark.parametrize(("seconds", "launches"), [(1e-3, 2000), (5e-3, 200), (0.05, 40)])
def test_a_trusted_fold_that_loses_gives_way_soon_after_the_generic_kernel_is_built(
    policy, seconds, launches
):
    kernel = Kernel(policy, {"folded": 2}, seconds, WORKS["steady"](random.Random(0)))
    run = kernel.run(launches, compile_launches=launches // 10, trusts=True)
    assert (run.ran[0], run.winner) == ("folded", "generic") and run.cost < 1.25


@pytest.mark.parametrize("seconds", [1e-3, 0.05])
def test_a_trusted_fold_that_loses_leads_a_queueing_program_for_two_runs(policy, seconds):
    kernel = Kernel(policy, {"folded": 2}, seconds, WORKS["steady"](random.Random(0)))
    runs = [kernel.run(100, lag=100, compile_launches=100, trusts=True) for _ in range(3)]
    assert runs[1].winner == "generic" and runs[2].cost < 1.05


def test_the_generic_kernel_is_tried_warily_against_a_folded_table(policy):
    kernel = Kernel(policy, {"folded": 0.05}, 0.05, has_tables=True)
    runs = [kernel.run(100, lag=100, compile_launches=1, trusts=True) for _ in range(6)]
    assert max(run.ran.count("generic") for run in runs) == 1 and runs[-1].winner == "folded"


@pytest.mark.parametrize("launches", [8, 12, 40])
def test_gains_near_the_margin_do_not_keep_a_short_program_from_being_tuned(policy, launches):
    costs = {"folded": 0.86, "unroll=more": 0.85, "blocks=1": 0.853, "fold=floats": 0.847}
    for seed in range(4):
        rng = random.Random(seed)
        traits = {"thorough": True, "has_integers": True, "has_floats": True}
        kernel = Kernel(policy, costs, work=lambda _, rng=rng: rng.gauss(1, 0.02), **traits)
        last = [kernel.run(launches, launches, 2) for _ in range(40)][-1]
        assert last.settled and last.winner != "generic"


@pytest.mark.parametrize("work", WORKS)
def test_a_slower_fold_never_wins_on_the_scarce_samples_of_short_runs(policy, work):
    for seed in range(6):
        kernel = Kernel(policy, {"folded": 1.1}, 5e-3, WORKS[work](random.Random(seed)))
        assert {kernel.run(24, compile_launches=1).winner for _ in range(30)} == {"generic"}


@pytest.mark.parametrize("factor", [3, 1 / 3])
@pytest.mark.parametrize("lag", [0, 50])
def test_a_choice_is_made_again_when_the_work_has_changed(policy, factor, lag):
    kernel = Kernel(policy, {"folded": 0.8})
    assert kernel.run(8000, lag).winner == "folded"
    kernel.costs, kernel.seconds = {"folded": 1.3}, kernel.seconds * factor
    changed = kernel.run(8000, lag)
    assert (changed.winner, changed.settled, changed.builds) == ("generic", True, 0)
    assert set(kernel.run(3000, lag).ran) == {"generic"}


def test_so_it_is_within_a_run(policy):
    def work(launch):
        kernel.costs["folded"] = 0.8 if launch < 8000 else 1.3
        return 1 if launch < 8000 else 2

    kernel = Kernel(policy, {"folded": 0.8}, work=work)
    ran = kernel.run(12000).ran
    assert (ran[7999], ran[-1]) == ("folded", "generic")


@pytest.mark.parametrize("work", ["steady", "noisy", "outliers", "alternating", "cycling"])
def test_work_that_stays_as_it_was_costs_only_a_few_timings(policy, work):
    kernel = Kernel(policy, {"folded": 0.6}, work=WORKS[work](random.Random(0)))
    assert kernel.run(20000).settled
    later = kernel.run(20000)
    assert set(later.ran) == {"folded"} and 0 < later.timed < 200


def test_a_short_launch_is_never_timed_again(policy):
    kernel = Kernel(policy, {"folded": 0.8}, seconds=8e-6)
    assert kernel.run(1000).settled and kernel.run(300_000).timed == 0


def test_a_rival_that_cannot_be_built_any_more_does_not_keep_a_choice_open(policy):
    kernel = Kernel(policy, {"folded": 1.2})
    assert kernel.run(8000).settled
    kernel.broken, kernel.seconds = {"folded"}, kernel.seconds * 3
    changed = kernel.run(8000)
    assert (changed.winner, changed.settled, changed.builds) == ("generic", True, 1)
