# Alert rules for llm-breakwater. They keep every label that you add, so each client alerts on its own.
groups:
  - name: llm-breakwater
    rules:
      - alert: LlmCallsFailing
        expr: |
          sum without (instance, provider, outcome) (rate(llm_breakwater_calls_total{outcome!~"success|aborted"}[5m]))
            / sum without (instance, provider, outcome) (rate(llm_breakwater_calls_total{outcome!="aborted"}[5m]))
            > 0.05
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value | humanizePercentage }} of calls get no answer from a provider'

      # A circuit goes half-open for each trial, so "not closed" is what holds through an outage.
      - alert: LlmProviderDown
        expr: min without (instance, state) (llm_breakwater_circuit_state{state="closed"}) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: 'The circuit of {{ $labels.provider }} is not closed'

      - alert: LlmProviderDenied
        expr: sum without (instance, result) (increase(llm_breakwater_attempts_total{result="denied"}[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.provider }} refuses the key, or the account has no credit'

      # A few 429s are how the queue finds the limit, so this looks at their share.
      - alert: LlmRateLimited
        expr: |
          sum without (instance, result) (rate(llm_breakwater_attempts_total{result="rate_limited"}[5m]))
            / sum without (instance, result) (rate(llm_breakwater_attempts_total[5m]))
            > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.provider }} answers {{ $value | humanizePercentage }} of requests with 429'

      - alert: LlmQueueSlow
        expr: |
          histogram_quantile(0.95, sum without (instance) (rate(llm_breakwater_queue_wait_seconds_bucket[5m]))) > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'One call in twenty waits over 10 s for {{ $labels.provider }}'
