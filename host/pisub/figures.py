"""Numbers as people read them."""

from pisub.agents import Usage


def count(number: int | None) -> str:
    if number is None:
        return "?"
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return str(number)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "?"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"


def usage_line(usage: Usage) -> str:
    """`1.2k in, 40k cached, 310 out, $0.02`, with what is unknown left out."""
    if usage.input is None and usage.output is None:
        return "usage unknown"
    cached = (usage.cache_read or 0) + (usage.cache_write or 0)
    parts = [f"{count(usage.input)} in", f"{count(cached)} cached" if cached else "", f"{count(usage.output)} out"]
    return ", ".join(filter(None, [*parts, "" if usage.cost_usd is None else dollars(usage.cost_usd)]))
