from datetime import UTC, datetime

import genai_prices
import pytest

from pisub import history


def test_a_reply_counts_once_from_its_last_record_also_across_passes(journals):
    journals.add("s", journals.assistant("one", id="m", tokens=(10, 20, 0, 1)))
    assert journals.tokens() == {"s": (10, 20, 1)}
    journals.add(
        "s", journals.assistant("two", id="m", tokens=(10, 20, 0, 9)), journals.assistant("x", model="<synthetic>")
    )
    assert journals.tokens("model") == {"claude-sonnet-4-5": (10, 20, 9)}
    assert len(journals.hits("one") + journals.hits("two")) == 2


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a")])
def test_an_unmarked_fork_repeats_neither_text_nor_usage_whichever_is_read_first(journals, names):
    shared = [journals.user("shared question"), journals.assistant("shared answer")]
    records = {
        "a": shared,
        "b": [*shared, journals.user("continue"), journals.user("continue"), journals.assistant("x")],
    }
    for name in names:
        journals.add(name, *records[name])
        history.refresh()
    assert journals.tokens() == {"a": (10, 0, 5), "b": (10, 0, 5)}
    assert journals.owners("shared") == ["a", "a"]
    assert journals.owners("continue") == ["b", "b"]


def test_unknown_is_not_zero(journals):
    journals.add("priced", journals.assistant("x", costUSD=0.25))
    journals.add("unlisted", journals.assistant("x", model="home-made"))
    journals.add("uncounted", journals.assistant("x", tokens=None))
    journals.add("unanswered", journals.user("x"))
    spends = {each.session_id: each.usage for each in history.sessions().sessions}
    assert spends == {
        "priced": history.Spend(10, 0, 0, 5, 0.25, True, False),
        "unlisted": history.Spend(10, 0, 0, 5, None, False, False),
        "uncounted": history.Spend(complete=False),
        "unanswered": history.Spend(complete=False),
    }
    assert history.usage().total == history.Spend(20, 0, 0, 10, 0.25, False, False)


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "gpt-5.1-codex", "gemini-2.5-pro", "o3"])
def test_an_estimate_equals_the_list_price_of_each_reply(journals, model):
    replies = [(100, 199_900, 0, 50), (101, 199_900, 0, 50), (5, 300, 700, 9), (6, 300, 0, 9)]
    wanted = 0
    for time in (1_745_000_000, 1_790_000_000):
        journals.add("s", *[journals.assistant("x", model=model, tokens=each, time=time) for each in replies])
        for fresh, read, written, output in replies:
            used = genai_prices.Usage(
                input_tokens=fresh + read + written,
                cache_read_tokens=read,
                cache_write_tokens=written,
                output_tokens=output,
            )
            when = datetime.fromtimestamp(time, UTC)
            wanted += genai_prices.calc_price(used, model, genai_request_timestamp=when).total_price
    total = history.usage().total
    assert (total.cost_usd, total.estimated, total.complete) == (pytest.approx(float(wanted)), True, True)


def test_the_clis_own_total_is_used_only_where_its_tokens_tally(journals):
    def state(tokens, cost):
        return {"type": "cost-state", "modelUsage": {"claude-sonnet-4-5": {"inputTokens": tokens, "costUSD": cost}}}

    journals.add("own", journals.assistant("x"), state(15, 1.0), state(15, 1.0))
    history.refresh()
    journals.add("own", journals.assistant("x"), state(30, 3.0))
    journals.add("with-subagent", journals.assistant("x"), state(999, 7.0))
    assert {row.key: (row.cost_usd, row.estimated) for row in history.usage("session").rows} == {
        "own": (3.0, False),
        "with-subagent": (pytest.approx(0.000105), True),
    }


def test_usage_is_grouped_by_day_and_project_and_filtered_by_time(journals):
    noon = datetime(2026, 3, 1, 12).timestamp()
    journals.add("a", journals.assistant("x", time=noon), journals.assistant("x", time=noon + 86_400))
    journals.add("b", journals.assistant("x", time=noon, cwd="/other"))
    assert list(journals.tokens("day").items()) == [("2026-03-01", (20, 0, 10)), ("2026-03-02", (10, 0, 5))]
    assert journals.tokens("project") == {"/work/app": (20, 0, 10), "/other": (10, 0, 5)}
    assert history.usage("agent", history.Scope(since=noon + 1)).total.input == 10


def test_sessions_are_paged_newest_first_without_blank_ones(journals):
    for number in range(5):
        journals.add(f"s{number}", journals.user(f"task {number}"))
    journals.add("empty")
    journals.add("bookkeeping", {"type": "file-history-snapshot"})
    first = history.sessions(limit=3)
    journals.add("newer", journals.user("x"))
    second = history.sessions(limit=3, cursor=first.next)
    assert [each.title for each in first.sessions + second.sessions] == [f"task {n}" for n in (4, 3, 2, 1, 0)]
    assert (second.next, second.freshness) == (None, "current")
