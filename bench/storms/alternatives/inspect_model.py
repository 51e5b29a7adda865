"""A model of inspect_ai, with adaptive connections. It has no failover, so it calls only the first provider."""

from inspect_ai.model import GenerateConfig, get_model
from serve import serve


def connect(endpoints):
    first = endpoints[0]
    model = get_model(
        f"openai/{first['model']}",
        base_url=first["baseURL"],
        api_key=first["apiKey"],
        responses_api=False,
        config=GenerateConfig(adaptive_connections=True),
    )

    async def ask(prompt):
        return (await model.generate(prompt)).completion

    return ask


serve(connect)
