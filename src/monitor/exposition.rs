//! Prometheus's text format. A metric may be described only once in a scrape, so monitors are written together.

use std::collections::HashSet;

use indexmap::IndexMap;
use prometheus::TextEncoder;
use prometheus::proto::{self, Bucket, Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::labels::Labels;
use super::reading::{BudgetReading, ProviderStatus, Reading};
use super::tally::{AttemptResult, BUCKET_MILLIS, CallOutcome, Histogram, Tally};
use crate::policy::breaker::CircuitState;
use crate::policy::health::HealthState;

const CIRCUIT_STATES: [(&str, CircuitState); 3] =
    [("closed", CircuitState::Closed), ("half_open", CircuitState::HalfOpen), ("open", CircuitState::Open)];
const HEALTH_STATES: [(&str, HealthState); 4] = [
    ("healthy", HealthState::Healthy),
    ("degraded", HealthState::Degraded),
    ("unhealthy", HealthState::Unhealthy),
    ("unknown", HealthState::Unknown),
];

pub fn render(monitors: &[(Labels, Reading)]) -> Result<String, String> {
    let (mut scrape, mut seen) = (Scrape::default(), HashSet::new());
    for (labels, reading) in monitors {
        if !seen.insert(labels) {
            return Err(format!("two monitors have the labels {:?}; give each its own", labels.0));
        }
        scrape.labels = labels.0.iter().map(|(name, value)| label((name, value))).collect();
        reading.unassigned.iter().for_each(|tally| scrape.calls(tally));
        for (status, tally) in &reading.providers {
            scrape.labels.push(label(("provider", &status.name)));
            scrape.calls(tally);
            scrape.attempts(tally);
            scrape.status(status);
            scrape.labels.pop();
        }
        for budget in &reading.budgets {
            scrape.budget(budget);
        }
    }
    let families: Vec<MetricFamily> = scrape.families.into_values().collect();
    TextEncoder::new().encode_to_string(&families).map_err(|error| error.to_string())
}

#[derive(Default)]
struct Scrape {
    families: IndexMap<&'static str, MetricFamily>,
    /// Of the series being added.
    labels: Vec<LabelPair>,
}

impl Scrape {
    /// What a monitor knows even without a client.
    fn calls(&mut self, tally: &Tally) {
        for (outcome, count) in CallOutcome::NAMES.into_iter().zip(tally.calls) {
            self.counter("calls_total", "Calls that ended, by outcome.", count as f64, Some(("outcome", outcome)));
        }
        let help = "Time from a call to its end, with its waits and retries.";
        self.histogram("call_duration_seconds", help, &tally.call_duration);
        self.counter("rate_limits_total", "429s, also those that a retry healed.", tally.rate_limits as f64, None);
        self.counter("circuit_opens_total", "Times that the circuit opened.", tally.circuit_opens as f64, None);
    }

    fn attempts(&mut self, tally: &Tally) {
        for (result, count) in AttemptResult::NAMES.into_iter().zip(tally.attempts) {
            self.counter(
                "attempts_total",
                "Requests to the provider, by result.",
                count as f64,
                Some(("result", result)),
            );
        }
        for (name, help, count) in [
            ("retries_total", "Attempts at a provider that the call had tried before.", tally.retries),
            ("failovers_total", "Calls that left this provider for another.", tally.failovers),
            ("hedges_total", "Attempts sent to this provider beside a slow one.", tally.hedges),
        ] {
            self.counter(name, help, count as f64, None);
        }
        for (name, help, histogram) in [
            ("attempt_duration_seconds", "Time to a provider's answer or first chunk.", &tally.attempt_duration),
            ("queue_wait_seconds", "Time that a call spent in line.", &tally.queue_wait),
            ("time_to_first_chunk_seconds", "Time from a streamed call to its first content.", &tally.first_chunk),
        ] {
            self.histogram(name, help, histogram);
        }
        for waits in &tally.waits {
            let reason = serde_json::json!(waits.reason);
            let by = reason.as_str().map(|reason| ("waited_for", reason));
            self.counter("waits_total", "Calls that waited or were turned away, by cause.", waits.calls as f64, by);
            self.counter("wait_seconds_total", "Time that those calls waited.", waits.seconds, by);
        }
    }

    fn status(&mut self, status: &ProviderStatus) {
        for (name, state) in CIRCUIT_STATES {
            let help = "1 for the state that the circuit is in.";
            self.gauge("circuit_state", help, f64::from(status.state == state), Some(("state", name)));
        }
        for (name, health) in HEALTH_STATES {
            let help = "1 for the health that the provider is in.";
            self.gauge("provider_health", help, f64::from(status.health == health), Some(("health", name)));
        }
        let (limits, usage) = (&status.limits, &status.usage);
        for (name, help, value) in [
            (
                "queued_calls",
                "Calls waiting for this key, from every client in the process.",
                Some(status.queued.into()),
            ),
            ("attempts_in_flight", "Requests that the provider is answering.", Some(status.in_flight.into())),
            ("limit_requests_per_second", "The request limit, given or learned.", limits.rpm.map(|rpm| rpm / 60.0)),
            ("limit_tokens_per_second", "The token limit, given or learned.", limits.tpm.map(|tpm| tpm / 60.0)),
            (
                "limit_concurrent_requests",
                "The concurrency limit, given or learned.",
                limits.max_concurrent.map(f64::from),
            ),
        ] {
            value.into_iter().for_each(|value| self.gauge(name, help, value, None));
        }
        for (direction, tokens) in [("input", usage.input_tokens), ("output", usage.output_tokens)] {
            let help = "Tokens, as the provider reported them or else as estimated.";
            self.counter("tokens_total", help, tokens as f64, Some(("direction", direction)));
        }
        let help = "The input tokens that the provider read from its prompt cache.";
        self.counter("cached_input_tokens_total", help, usage.cached_input_tokens.unwrap_or(0) as f64, None);
        if let Some(cost) = usage.cost {
            self.counter("cost_total", "What the tokens cost, in the currency of the price option.", cost, None);
        }
    }

    fn budget(&mut self, budget: &BudgetReading) {
        let (own_labels, period) = (self.labels.len(), Some(("period", budget.period.name())));
        self.labels.extend(budget.provider.as_deref().map(|name| label(("provider", name))));
        self.gauge("budget_limit", "The budget of a provider, or else of the client.", budget.limit, period);
        self.gauge("budget_spent", "What has been spent of it; with Redis, by the whole fleet.", budget.spent, period);
        self.labels.truncate(own_labels);
    }

    fn counter(&mut self, name: &'static str, help: &str, value: f64, by: Option<(&str, &str)>) {
        let mut counter = Counter::default();
        counter.set_value(value);
        self.add(name, help, MetricType::COUNTER, by).set_counter(counter);
    }

    fn gauge(&mut self, name: &'static str, help: &str, value: f64, by: Option<(&str, &str)>) {
        let mut gauge = Gauge::default();
        gauge.set_value(value);
        self.add(name, help, MetricType::GAUGE, by).set_gauge(gauge);
    }

    fn histogram(&mut self, name: &'static str, help: &str, counts: &Histogram) {
        let buckets = BUCKET_MILLIS.into_iter().zip(counts.buckets).scan(0, |so_far, (bound, count)| {
            *so_far += count;
            let mut bucket = Bucket::default();
            bucket.set_upper_bound(bound as f64 / 1000.0);
            bucket.set_cumulative_count(*so_far);
            Some(bucket)
        });
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(buckets.collect());
        histogram.set_sample_count(counts.count);
        histogram.set_sample_sum(counts.seconds);
        self.add(name, help, MetricType::HISTOGRAM, None).set_histogram(histogram);
    }

    fn add(&mut self, name: &'static str, help: &str, kind: MetricType, by: Option<(&str, &str)>) -> &mut Metric {
        let family = self.families.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(format!("llm_breakwater_{name}"));
            family.set_help(help.into());
            family.set_field_type(kind);
            family
        });
        let (series, index) =
            (Metric::from_label(self.labels.iter().cloned().chain(by.map(label)).collect()), family.get_metric().len());
        family.mut_metric().push(series);
        &mut family.mut_metric()[index]
    }
}

fn label((name, value): (&str, &str)) -> LabelPair {
    let mut pair = LabelPair::default();
    pair.set_name(name.into());
    pair.set_value(value.into());
    pair
}
