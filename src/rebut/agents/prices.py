"""What tokens cost at the providers' list prices, from a table that is installed with rebut."""

from contextlib import suppress

from rebut.agents.base import Agent
from rebut.core.events import Usage


def price(agent: Agent, input_tokens: int, output_tokens: int, *, calls: int = 1) -> float | None:
    """In US dollars, for these totals over `calls` requests; None if the model or its price is not known."""
    if agent.is_free:
        return 0.0
    usage = Usage(calls=calls, input_tokens=input_tokens, output_tokens=output_tokens)
    return list_price(usage, agent.model, agent.provider)


def list_price(usage: Usage, model: str, provider: str = "") -> float | None:
    """The requests are taken to be of equal size. Their number matters: a long one has a higher rate."""
    import genai_prices

    calls = max(usage.calls, 1)
    request = genai_prices.Usage(
        input_tokens=usage.input_tokens // calls,
        cache_read_tokens=usage.cached_tokens // calls,
        output_tokens=usage.output_tokens // calls,
    )
    # opencode writes a model as PROVIDER/MODEL.
    prefix, _, rest = model.partition("/")
    for seller, name in ((provider, model), (prefix, rest) if rest else ("", model)):
        with suppress(LookupError, ValueError):
            return float(
                genai_prices.calc_price(request, name, provider_id=seller or None).total_price * calls
            )
    return None
