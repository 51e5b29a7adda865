"""LiteLLM's Router. Given a Redis, it has dynamic_queue on."""

import logging

import litellm
from serve import deadline, serve, setup

litellm.disable_hf_tokenizer_download = True
litellm.suppress_debug_info = True
logging.disable(logging.ERROR)  # A traceback for each 429 would cost it CPU time.

LONGEST_QUEUE = 64  # The most that it accepts.


def queue_options():
    if "redisPort" not in setup:
        return {}
    queue = {"enabled": True, "max_waiting": LONGEST_QUEUE}
    if deadline:
        queue["queue_timeout"] = deadline / 2  # Leaves time for the answer.
    return {"redis_host": "127.0.0.1", "redis_port": setup["redisPort"], "default_priority": 0, "dynamic_queue": queue}


def deployment(endpoint, order):
    params = {"model": f"openai/{endpoint['model']}", "api_base": endpoint["baseURL"], "api_key": endpoint["apiKey"]}
    return {"model_name": "chat", "litellm_params": {**params, "order": order}}


def connect(endpoints):
    router = litellm.Router(
        model_list=[deployment(endpoint, order) for order, endpoint in enumerate(endpoints, 1)],
        retry_policy={"RateLimitErrorRetries": setup["retries"]},
        **queue_options(),
    )

    async def ask(prompt):
        completion = await router.acompletion(model="chat", messages=[{"role": "user", "content": prompt}])
        return completion.choices[0].message.content

    return ask


serve(connect)
