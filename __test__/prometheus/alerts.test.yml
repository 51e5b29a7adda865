rule_files: [../../prometheus/alerts.yml]

tests:
  - name: a healthy client, with many aborts and a few 429s, raises nothing
    interval: 1m
    input_series:
      - { series: 'llm_breakwater_calls_total{provider="a",outcome="success"}', values: 0+96x20 }
      - { series: 'llm_breakwater_calls_total{provider="a",outcome="failure"}', values: 0+4x20 }
      - { series: 'llm_breakwater_calls_total{provider="a",outcome="aborted"}', values: 0+50x20 }
      - { series: 'llm_breakwater_attempts_total{provider="a",result="success"}', values: 0+91x20 }
      - { series: 'llm_breakwater_attempts_total{provider="a",result="rate_limited"}', values: 0+9x20 }
      - { series: 'llm_breakwater_attempts_total{provider="a",result="denied"}', values: 3x20 }
      - { series: 'llm_breakwater_circuit_state{provider="a",state="closed"}', values: 1x13 0 0 1x5 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="a",le="10"}', values: 0+96x20 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="a",le="20"}', values: 0+100x20 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="a",le="+Inf"}', values: 0+100x20 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 15m, exp_samples: [] }

  - name: fallback answers count as failures, across providers and instances but for each client alone
    interval: 1m
    input_series:
      - { series: 'llm_breakwater_calls_total{shop="x",instance="1",provider="b",outcome="success"}', values: 0+90x20 }
      - { series: 'llm_breakwater_calls_total{shop="x",instance="2",provider="a",outcome="fallback"}', values: 0+10x20 }
      - { series: 'llm_breakwater_calls_total{shop="y",instance="1",provider="a",outcome="success"}', values: 0+999x20 }
    alert_rule_test:
      - alertname: LlmCallsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, shop: x }
            exp_annotations: { summary: 10% of calls get no answer from a provider }

  - name: an outage alerts after two minutes, and clears
    interval: 1m
    input_series:
      - { series: 'llm_breakwater_circuit_state{provider="a",state="closed"}', values: 1 0x5 1x5 }
      - { series: 'llm_breakwater_circuit_state{provider="a",state="open"}', values: 0 1 0 1 0 1 0x5 }
    alert_rule_test:
      - { alertname: LlmProviderDown, eval_time: 2m }
      - alertname: LlmProviderDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: warning, provider: a }
            exp_annotations: { summary: The circuit of a is not closed }
      - { alertname: LlmProviderDown, eval_time: 8m }

  - name: a refused key, steady 429s and a long queue each name their provider
    interval: 1m
    input_series:
      - { series: 'llm_breakwater_attempts_total{provider="a",result="denied"}', values: 0x13 1x6 }
      - { series: 'llm_breakwater_attempts_total{provider="b",result="success"}', values: 0+75x20 }
      - { series: 'llm_breakwater_attempts_total{provider="b",result="rate_limited"}', values: 0+25x20 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="b",le="10"}', values: 0+90x20 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="b",le="20"}', values: 0+100x20 }
      - { series: 'llm_breakwater_queue_wait_seconds_bucket{provider="b",le="+Inf"}', values: 0+100x20 }
    alert_rule_test:
      - alertname: LlmProviderDenied
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, provider: a }
            exp_annotations: { summary: 'a refuses the key, or the account has no credit' }
      - alertname: LlmRateLimited
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, provider: b }
            exp_annotations: { summary: b answers 25% of requests with 429 }
      - alertname: LlmQueueSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, provider: b }
            exp_annotations: { summary: One call in twenty waits over 10 s for b }
