from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from twice._capture.sql.cells import bound
from twice._capture.sql.statements import MAX_LENGTH, read


@pytest.mark.parametrize(
    ("dialect", "sql", "parameters", "values"),
    [
        ("sqlite", "insert into t([a b], `c`) values (?2, ?1)", (1, 2), {"a b": 2, "c": 1}),
        ("sqlite", "insert into t values (@a, $b)", {"a": 1, "b": 2}, {"a": 1, "b": 2}),
        (
            "sqlite",
            "/* ? */ insert into t(a, b) values ('it''s ?', ?) -- ?",
            (1,),
            {"a": "it's ?", "b": 1},
        ),
        (
            "sqlite",
            "insert into t(a, b) values (-4.50, round(?, 2))",
            (1,),
            {"a": Decimal("-4.50"), "b": 1},
        ),
        (
            "sqlite",
            "update t set a = ? where ? = id and b in (1, 2)",
            (1, 2),
            {"a": 1, "where.id": 2, "where.b": ["1", "2"]},
        ),
        ("sqlite", "update t set a = coalesce(a, 0) + ?", (5,), {"a_change": 5}),
        ("sqlite", "delete from t where id = ? limit 1", (7,), {"where.id": 7}),
        ("sqlite", "update t set a = ? + a", (5,), {"a_change": 5}),
        (
            "postgresql",
            'UPDATE t SET "a" = ("t"."a" - %s) WHERE "t"."id" = %s',
            (5, 7),
            {"a_change": -5, "where.id": 7},
        ),
        ("postgresql", "update t set (a, b) = ($2, $1)", (1, 2), {"a": 2, "b": 1}),
        (
            "postgresql",
            "insert into t(a, b) values (%(x)s::numeric(9, 2), $q$ ' $q$)",
            {"x": 1},
            {"a": 1, "b": " ' "},
        ),
        (
            "postgresql",
            "insert into t(a)/* /* ' */ */ select %s where not exists (select from t where a = %s)",
            (1, 1),
            {"a": 1, "where.a": 1},
        ),
        (
            "postgresql",
            "with v(a) as (values ($1)) insert into t(a) select a from v",
            (1,),
            {"a": 1},
        ),
        (
            "postgresql",
            "insert into t(a, b) select * from unnest($1::text[], $2::int[])",
            (["x"], [2]),
            {"a": ["x"], "b": [2]},
        ),
        (
            "postgresql",
            "insert into t(a, b, c) select y, x, 'USD' from unnest($1, $2) as u(x, y)",
            ([1], [2]),
            {"a": [2], "b": [1], "c": "USD"},
        ),
        (
            "postgresql",
            "update t set a = t.a - v.n from (values ($1, $2)) v(id, n) where t.id = v.id",
            (7, 5),
            {"a_change": -5, "id": 7},
        ),
        (
            "sqlite",
            "insert into t(id, a) values (?, ?) on conflict (id) do update set a = a + excluded.a",
            (7, 5),
            {"id": 7, "a_change": 5},
        ),
        ("postgresql", "select pay(invoice => $1, 5)", (1,), {"invoice": 1, "args.1": "5"}),
    ],
)
def test_values_are_named_after_their_columns(dialect, sql, parameters, values):
    (statement,) = read(sql, dialect)
    assert [bound(row, parameters) for row in statement.rows] == [values]


def test_the_parts_of_a_formula_are_no_amount():
    (statement,) = read("insert into t(amount) values (? * 100)", "sqlite")
    assert bound(statement.rows[0], (5,))["amount"].startswith("formula")


@pytest.mark.parametrize(
    ("sql", "repeat"),
    [
        ("insert into t(a) values (1)", None),
        ("insert or ignore into t(a) values (1)", "skipped"),
        ("replace into t(a) values (1)", "same"),
        ("insert into t(a) values (1) on conflict (id) do update set a = excluded.a + 1", "same"),
        ("insert into t(a) values (1) on conflict (id) do update set a = t.a + excluded.a", None),
        ("update t set a = b + 1, version = version + 1, attempts = attempts + 1", "same"),
        ("update t set a = coalesce(1, a), b = case when c then 1 else b end", "same"),
        ("update t set a = a || 'x'", None),
        ("update t set a = not a", None),
        ("update t set a = array_append(a, 1)", None),
        ("delete from t where a = 1", "same"),
        ("delete from t where id in (select id from t limit 1)", None),
        ("update t set s = 'paid' where id = (select id from t where id = 7 limit 1)", "same"),
        ("update t set s = 'paid' where order_id = 7 order by made desc limit 1", "same"),
        ("update t set s = 'paid' where order_id = 7 and s = 'due' limit 1", None),
        ("update t set s = 'paid' where order_id = 7 order by random() limit 1", None),
        ("update t set s = 'paid' where id = (select id from due limit 1)", None),
        ("merge into t using s on t.id = s.id when matched then update set a = s.a", "same"),
        ("merge into t using s on t.id = s.id when matched then update set a = t.a + s.a", None),
    ],
)
def test_what_a_repeat_does(sql, repeat):
    assert [(s.kind, s.name, s.repeat) for s in read(sql, "postgresql")] == [("write", "t", repeat)]


@pytest.mark.parametrize(
    ("first", "repeat"),
    [
        ("update t set paid = true where id = $1 and not paid", "skipped"),
        ("update t set state = 'paid' where id = $1 and state <> 'paid'", "skipped"),
        ("insert into t(id) values ($1) on conflict do nothing", "skipped"),
        ("update t set state = 'open' where id = $1 and state = 'open'", None),
        ("update t set a = a - 5 where id = $1 and a > 5", None),
    ],
)
def test_an_uncounted_write_follows_the_one_whose_rows_it_takes(first, repeat):
    sql = f"with c as ({first} returning id), d as (insert into u(t_id) select id from c) select 1"
    _, second, _ = read(sql, "postgresql")
    assert (second.repeat, bound(second.rows[0], (7,))) == (repeat, {"t_id": 7})


@pytest.mark.parametrize(
    ("sql", "kinds"),
    [
        ("select 'insert into t' from t for update", ["read"]),
        ("select now(), pg_advisory_lock(1), get_balance(2)", ["read"]),
        ("select * from pay(1)", ["unread"]),
        ("select get_or_create_payout(1)", ["unread"]),
        ("select count(issue_refund(id)) from orders where due", ["unread"]),
        ("select refund_total(id), credit_limit(id), initials(name) from t", ["read"]),
        ("select * from (select 1) as refund_rows (a) join t on (a = b)", ["read"]),
        ("select check_stock(1), match_documents(2)", ["read"]),
        ("do $$ begin delete from t; end $$", ["unread"]),
        ("explain delete from t", []),
        ("explain (analyze) delete from t", ["write"]),
        ("with a as (delete from t returning *) select * from a", ["write", "read"]),
        ("set x = 1; alter table t add b int; create index i on t (a)", []),
        ("select 'unclosed", ["unread"]),
        pytest.param("select " + "(" * 5000 + ")" * 5000, ["unread"], id="deep"),
        pytest.param("select 1" + ", 1" * 25_000, ["unread"], id="many-tokens"),
        pytest.param("select 1" + " " * MAX_LENGTH, ["unread"], id="long"),
    ],
)
def test_what_cannot_be_read_is_never_a_read(sql, kinds):
    assert [statement.kind for statement in read(sql, "postgresql")] == kinds


WORDS = """insert into t values update set delete from where with as select merge using on when
matched conflict do copy explain analyze create table prepare execute call ( ) () (a) (1,?) , ; = -
+ . ? $1 %s 'x' 1 "a" or not rollback to unnest""".split()  # noqa: SIM905


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(WORDS)).map(" ".join), st.sampled_from(["sqlite", "postgresql"]))
def test_any_text_gives_a_result(sql, dialect):
    for statement in read(sql, dialect):
        assert statement.rows
        assert all(isinstance(bound(row, (1,)), dict) for row in statement.rows)
