use super::fields::{Checked, Fields};
use crate::engine::config::{ClientConfig, ProviderConfig};
use crate::policy::budget::{Budget, Period};

pub fn read_budget(fields: &mut Fields) -> Checked<Option<Budget>> {
    let given = fields.take("budget", "an object such as { day: 50 }", |budget| budget.as_object().cloned())?;
    let Some(given) = given else { return Ok(None) };
    let mut budget = Budget::default();
    fields.nested("budget", given, |fields| {
        for (period, limit) in Period::ALL.into_iter().zip(&mut budget.0) {
            *limit = fields.number(period.name(), 0.0, f64::MAX)?;
        }
        Ok(())
    })?;
    if budget == Budget::default() {
        return Err(format!("{}budget needs an amount for hour, day or month", fields.path()));
    }
    // Infinity is no limit.
    let budget = Budget(budget.0.map(|limit| limit.filter(|&limit| limit < f64::MAX)));
    Ok((budget != Budget::default()).then_some(budget))
}

/// A provider without a price would spend past any budget unseen.
pub fn check_priced(config: &ClientConfig, providers: &[ProviderConfig]) -> Checked<()> {
    let mut budgeted = providers.iter().filter(|provider| config.budget.is_some() || provider.budget.is_some());
    budgeted.try_for_each(ProviderConfig::check_priced)
}
