import numpy as np
import pandas as pd
import pytest

import recbench
from recbench.errors import RecbenchError

pytestmark = pytest.mark.usefixtures("no_figures")

USERS = np.arange(1500)
TRUTH = pd.DataFrame({"user_id": USERS, "item": USERS % 7})


def lists_that_fail(is_failed):
    """One user in two gets their target, but only one in ten of these."""
    is_hit = np.random.default_rng(0).random(len(USERS)) < np.where(is_failed, 0.1, 0.5)
    return pd.DataFrame({"user": USERS, "item": np.where(is_hit, TRUTH.item, 99), "rank": 1})


def histories(lengths, first=100):
    items = [start + np.arange(n) for start, n in np.broadcast(first, lengths)]
    return pd.DataFrame({"user": USERS.repeat(list(map(len, items))), "item": np.hstack(items)})


def found(lists, truth=TRUTH, **options):
    return list(recbench.slices(lists, truth=truth, quiet=True, **options)["slice"])


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "user_id": USERS * 1.0,
            "country": rng.choice(["se", "no", "dk"], len(USERS)),
            "income": rng.integers(4, size=len(USERS)) + 0.5,
            "likes": rng.choice(["jazz|pop", "pop", "folk", "folk|jazz", ""], len(USERS)),
        }
    )


def test_a_planted_attribute_is_named_with_its_own_mean(cli, people):
    lists = lists_that_fail(people.country == "no")
    for name, frame in {"lists": lists, "truth": TRUTH, "people": people[::-1]}.items():
        frame.to_csv(f"{name}.csv", index=False)
    flags = "--attributes", "people.csv", "--out", "out", "--fail"
    assert cli("slices", "lists.csv", "--truth", "truth.csv", *flags).status == 1
    (row,) = pd.read_csv("out/slices.csv").itertuples()
    assert (row.slice, row.rows) == ("country=no", sum(people.country == "no"))
    assert row.observed == pytest.approx((lists.item != 99)[people.country == "no"].mean())

    cli("judge", "lists.csv", "--truth", "truth.csv", "--out", "run")
    assert "--attributes" in cli("slices", "run").err
    assert list(recbench.slices("run", attributes=people)["slice"]) == ["country=no"]


def test_kinds_of_attributes(people):
    assert found(lists_that_fail(False), attributes=people) == []
    rich = found(lists_that_fail(people.income > 2), attributes=people, numeric="income")
    assert rich == ["income>=2.5"]
    is_jazz = people.likes.str.contains("jazz")
    assert found(lists_that_fail(is_jazz), attributes=people, multi="likes") == ["likes=jazz"]
    known = pd.concat([people[400:]] * 2)
    assert found(lists_that_fail(USERS < 400), attributes=known, over="country") == [
        "country=(missing)"
    ]


def test_attributes_that_cannot_be_joined_are_refused(people):
    lists = lists_that_fail(False)
    with pytest.raises(RecbenchError, match="differ in 'country'"):
        found(lists, attributes=pd.concat([people, people.assign(country="fi")]))
    with pytest.raises(RecbenchError, match="Write ids alike"):
        found(lists, attributes=people.assign(user_id=[f"u{n}" for n in USERS]))


def test_histories_give_length_and_taste_and_never_hold_a_target():
    lengths = USERS % 5 + 1
    whole_log = pd.concat([histories(lengths), TRUTH.rename(columns={"user_id": "user"})])
    assert found(lists_that_fail(lengths < 3), history=whole_log) == ["history<3"]
    is_niche = USERS % 4 == 0
    niche = histories(3, first=np.where(is_niche, 200 + 3 * USERS, 100))
    assert found(lists_that_fail(is_niche), history=niche, metric="ndcg@5") == [
        f"popularity={1 / 1500}"
    ]


def test_a_ready_split_brings_its_histories(tmp_path):
    lengths = USERS % 5 + 1
    for name, pairs in (("train", histories(lengths)), ("test", TRUTH)):
        items = pairs.groupby(pairs.columns[0]).item.agg(lambda own: " ".join(map(str, own)))
        (tmp_path / f"{name}.txt").write_text("".join(f"{u} {i}\n" for u, i in items.items()))
    assert found(lists_that_fail(lengths == 5), truth=tmp_path) == ["history=5"]


def test_without_histories_the_targets_stand_in():
    is_light = USERS % 3 == 0
    truth = pd.concat([TRUTH, TRUTH[~is_light].assign(item=50)])
    options = {"metric": "hit@1", "over": "targets"}
    assert found(lists_that_fail(is_light), truth=truth, **options) == ["targets=1"]


def test_one_of_several_systems_is_examined(people):
    systems = [lists_that_fail(people.country == name).assign(model=name) for name in ("se", "dk")]
    options = {"attributes": people, "by": "model", "model": "dk"}
    assert found(pd.concat(systems), **options) == ["country=dk"]


@pytest.mark.parametrize("hits", [0, 5])
def test_lists_with_hardly_a_hit_do_not_pass(people, hits):
    items = TRUTH.item.where(TRUTH.user_id < hits, 99)
    lists = pd.DataFrame({"user": USERS, "item": items, "rank": 1})
    table = recbench.slices(lists, truth=TRUTH, attributes=people)
    assert not table.attrs["passes"] and f"a hit, and there are {hits}." in table.attrs["verdict"]
