import json
import math
from itertools import product

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from extender.commands import main
from extender.commands.demo.sandbox.objects import node
from extender.commands.split.split import ImpossibleError, split
from extender.commands.split.split_file import as_problem, read_split_file
from tests import commands
from tests.world import EXAMPLES, ROOT, pod

EXAMPLE = (EXAMPLES / "split.yaml").read_text()
DIMENSIONS = ("cpu", "memory", "disk")


def every_plan(asked):
    """The docs' formulas, on every choice of replicas and slots. Amounts are cores and GiB."""
    job, pools = asked["job"], asked["pools"]
    total, hours = job["replicas"], job["hours"]
    demand, shape = ([source[name] for name in DIMENSIONS] for source in (job, asked.get("shape", job)))

    def options(pool):
        fits = min(pool["free"][name] // job[name] for name in DIMENSIONS if job[name])
        return [(0, 0)] + [(x, r) for x in range(1, total + 1) for r in range(1, min(x, fits) + 1)]

    def cost(pool, x, r):
        def series(m):
            return sum(j ** math.log2(pool["discount"]) for j in range(1, m + 1))

        price = sum(pool["price"][name] * job[name] for name in DIMENSIONS) * hours
        return price * (x // r * series(r) + series(x % r)) if x else 0

    def cosine(pool, r):
        left = [(pool["free"][n] - r * d) / s for n, d, s in zip(DIMENSIONS, demand, shape, strict=True) if s]
        return sum(left) / math.hypot(*left) / math.sqrt(len(left)) if any(left) else 0

    for choice in product(*map(options, pools)):
        if sum(x for x, _ in choice) == total:
            rounds = max(math.ceil(x / r) for x, r in choice if x)
            pay = asked.get("reward", {}).get("amount", 0)
            if pay and rounds > 1:
                late = (rounds * hours - total * hours) / (total * hours - hours)
                pay /= 1 + math.exp(asked["reward"]["steepness"] * late)
            paid = sum(cost(pool, *chosen) for pool, chosen in zip(pools, choice, strict=True))
            balance = sum(cosine(pool, r) for pool, (_, r) in zip(pools, choice, strict=True)) / len(pools)
            yield choice, {"hours": rounds * hours, "cost": paid, "profit": pay - paid, "balance": balance}


def solved(asked):
    def in_gib(amounts):
        return amounts | {name: f"{amounts[name]}Gi" for name in ("memory", "disk")}

    document = asked | {key: in_gib(asked[key]) for key in ("job", "shape") if key in asked}
    document["pools"] = [
        pool | {"name": f"p{n}", "free": in_gib(pool["free"])} for n, pool in enumerate(asked["pools"])
    ]
    result = split(as_problem(read_split_file(document), None))
    return result, tuple((pool.replicas, pool.slots) for pool in result.pools)


def amounts(numbers, **more):
    return st.fixed_dictionaries(dict.fromkeys(DIMENSIONS, numbers) | more)


def some(found):
    return any(found[name] for name in DIMENSIONS)


JOB = amounts(st.integers(0, 2), replicas=st.integers(1, 5), hours=st.sampled_from([0.5, 1, 3])).filter(some)
POOL = st.fixed_dictionaries(
    {
        "free": amounts(st.sampled_from([4, 2, 9, 3, 6, 1, 0])),
        "price": amounts(st.sampled_from([1, 0.1, 0.5, 2, 0])),
        "discount": st.sampled_from([1, 0.9, 0.5, 0.1]),
    }
)
COMMON = {"job": JOB, "pools": st.lists(POOL, min_size=1, max_size=3)}
REWARD = st.fixed_dictionaries(
    {"amount": st.sampled_from([30, 0, 3, 10, 300]), "steepness": st.sampled_from([2, 0, 9])}
)


@settings(max_examples=300)
@given(
    st.fixed_dictionaries(
        COMMON | {"reward": REWARD}, optional={"shape": amounts(st.integers(0, 2)).filter(some)}
    )
)
def test_the_best_value_is_that_of_enumeration(asked):
    plans = dict(every_plan(asked))
    if not plans:
        with pytest.raises(ImpossibleError):
            solved(asked)
        return
    best_profit = max(plan["profit"] for plan in plans.values())
    pays = best_profit > 1e-9 * asked["reward"]["amount"]
    values = {
        c: plan["balance"] + (max(plan["profit"], 0) / best_profit if pays else 0)
        for c, plan in plans.items()
    }
    result, choice = solved(asked)
    assert result.value == pytest.approx(values[choice]) == pytest.approx(max(values.values()))
    assert (result.profit, result.any_plan_pays) == (pytest.approx(plans[choice]["profit"]), pays)


@settings(max_examples=200)
@given(st.fixed_dictionaries(COMMON | {"deadlineHours": st.sampled_from([3, 0.5, 1, 2, 7, 20])}))
def test_the_least_cost_within_a_deadline_is_that_of_enumeration(asked):
    costs = {
        choice: plan["cost"] for choice, plan in every_plan(asked) if plan["hours"] <= asked["deadlineHours"]
    }
    if not costs:
        with pytest.raises(ImpossibleError):
            solved(asked)
        return
    result, choice = solved(asked)
    assert result.cost == pytest.approx(costs[choice]) == pytest.approx(min(costs.values()))
    assert result.value is None


def run(text, *flags):
    return CliRunner().invoke(
        main, ["split", "-", *flags], input=text, env={"COLUMNS": "80"}, catch_exceptions=False
    )


def test_a_long_pool_name_stays_whole():
    name = "a-very-long-pool-name-" * 3
    printed = run(EXAMPLE.replace("name: spot", f"name: {name}")).stdout
    assert (name in printed.split(), max(map(len, printed.splitlines())) <= 80) == (True, True)


@pytest.mark.parametrize("name", ["split.yaml", "split-deadline.yaml"])
def test_the_worked_examples_in_the_docs(name):
    printed = run((EXAMPLES / name).read_text(), f"--snapshot={EXAMPLES / 'cluster.yaml'}").stdout
    assert all(pool["name"] in printed for pool in yaml.safe_load((EXAMPLES / name).read_text())["pools"])
    assert printed in (ROOT / "docs/cores-and-split.md").read_text()


def test_a_file_as_users_type_it():
    typed = f"---\n{EXAMPLE}---\n".replace("0.0001", "1e-4").replace("\n", "\r\n").encode("utf-8-sig")
    assert json.loads(run(typed, "-o", "json").stdout) == json.loads(run(EXAMPLE, "-o", "json").stdout)


def test_it_says_when_no_plan_pays():
    text = run(EXAMPLE.replace("amount: 40", "amount: 0.1")).stdout
    assert "profit of -" in text
    assert "No plan makes a profit" in text


def test_three_rounds_of_a_tenth_meet_a_deadline_of_three_tenths():
    pool = {"name": "a", "free": {"cpu": 1}, "price": {}}
    asked = {"job": {"replicas": 3, "cpu": 1, "hours": 0.1}, "deadlineHours": 0.3, "pools": [pool]}
    assert json.loads(run(json.dumps(asked), "-o", "json").stdout)["rounds"] == 3


class TestFromTheCluster:
    @pytest.fixture
    def ask(self, tmp_path):
        spot = {"labels": {"pool": "spot"}, "taints": [{"key": "spot", "effect": "NoSchedule"}]}
        nodes = [node(name, 4, "16Gi", **spot) for name in "abc"] + [
            node("d", 64, "64Gi", unschedulable=True, **spot)
        ]
        (tmp_path / "cluster").write_text(json.dumps([*nodes, pod(2, on="c")]))

        def invoke(cpu, *selectors):
            pools = [
                {"name": f"p{n}", "nodeSelector": selector, "price": {}}
                for n, selector in enumerate(selectors)
            ]
            asked = {"job": {"replicas": 6, "cpu": cpu, "hours": 1}, "deadlineHours": 9, "pools": pools}
            return run(json.dumps(asked), f"--snapshot={tmp_path / 'cluster'}", "-o", "json")

        return invoke

    def test_a_pool_fits_what_its_nodes_each_fit(self, ask):
        (pool,) = json.loads(ask(3, {"pool": "spot"}).stdout)["pools"]
        assert (pool["fits"], pool["slots"]) == (2, 2)

    def test_what_cannot_be_done(self, ask):
        assert (
            "p0 has no usable node with enough cpu free; p1 has no usable node"
            in ask(5, {}, {"a": "b"}).stderr
        )
        assert "pools p0 and p1 both have node a" in ask(1, {"pool": "spot"}, {}).stderr


DEADLINE = EXAMPLE.replace("reward: {amount: 40, steepness: 2}", "deadlineHours: 7")
WRONG = [
    (
        DEADLINE.replace("replicas: 12", "replicas: 100"),
        "only 84 of 100 replicas can finish in 7 h, 16 short",
    ),
    (DEADLINE.replace("hours: 3", "hours: 8"), "all would take 8 h"),
    (EXAMPLE.replace("cpu: 2,", "cpu: 70,"), "spot is short of 62 CPU cores; on-demand is short of 58"),
    (EXAMPLE.replace("replicas: 12", "replicas: 501"), "<= 500 - at `$.job.replicas`"),
    (EXAMPLE.replace("replicas: 12", "replicas: 1.5"), "$.job.replicas"),
    (EXAMPLE.replace(", hours: 3", ""), "missing required field `hours` - at `$.job`"),
    (EXAMPLE.replace("hours: 3", "hours: .nan"), "$.job.hours"),
    (EXAMPLE.replace("discount: 0.9", "discount: 10"), "$.pools[0].discount"),
    (EXAMPLE.replace("discount:", "discont:"), "unknown field `discont` - at `$.pools[0]`"),
    (EXAMPLE.replace("cpu: 0.06", "cpu: -1"), "$.pools[1].price.cpu"),
    (EXAMPLE.replace("24Gi", "24GB"), "pools[1].free: memory: '24GB' is not a quantity"),
    (EXAMPLE.replace("name: burst", "name: spot"), "pools[2].name: 'spot' is there twice"),
    (EXAMPLE.replace("discount: 0.9", "nodeSelector: {}"), "pools[0]: give either free or nodeSelector"),
    (EXAMPLE + "deadlineHours: 4", "give either reward or deadlineHours"),
    (EXAMPLE + "shape: {}", "shape: give at least one"),
    (EXAMPLE + "job: {replicas: 1, cpu: 1, hours: 1}", "the key 'job' is there twice, at line 15"),
    (f"{EXAMPLE}---\n{EXAMPLE}", "it has 2 documents"),
    (
        yaml.safe_dump(yaml.safe_load(EXAMPLE) | {"pools": [{"name": "a", "price": {}}] * 33}),
        "<= 32 - at `$.pools`",
    ),
]


@pytest.mark.parametrize(("text", "cause"), WRONG, ids=[cause for _, cause in WRONG])
def test_an_impossible_request_or_a_wrong_file_gets_one_line(text, cause):
    result = run(text)
    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert cause in line


def test_a_pool_with_no_nodes_gets_a_warning(tmp_path, caplog):
    pools = [{"name": name, "nodeSelector": {"pool": name}, "price": {"cpu": 1}} for name in ("warm", "cold")]
    asked = {"job": {"replicas": 1, "cpu": 1, "hours": 1}, "deadlineHours": 1, "pools": pools}
    (tmp_path / "job.json").write_text(json.dumps(asked))
    result = commands.run(
        tmp_path, [node("a", 4, "8Gi", labels={"pool": "warm"})], "split", str(tmp_path / "job.json")
    )
    (warning,) = caplog.records
    assert (result.exit_code, "scaled to zero" in warning.message, warning.fields) == (
        0,
        True,
        {"pool": "cold"},
    )
