use serde_json::Value;

use super::budget::read_budget;
use super::fields::{Checked, Fields};
use crate::engine::config::Tenant;

/// Ids are kept in memory and are part of keys in Redis.
const LONGEST_ID: usize = 256;
const AN_ID: &str = "a string of 1 to 256 bytes";

pub fn read_tenant(fields: &mut Fields) -> Checked<Option<Tenant>> {
    if !fields.peek("tenant").is_some_and(Value::is_object) {
        return fields.take("tenant", "a string of 1 to 256 bytes, or { id, weight, budget }", with_id);
    }
    fields.group("tenant", |fields| {
        let tenant = fields.take("id", AN_ID, with_id)?.ok_or("tenant.id is missing")?;
        let weight = fields.number("weight", 0.001, 1e6)?.unwrap_or(tenant.weight);
        Ok(Some(Tenant { weight, budget: read_budget(fields)?.map(Box::new), ..tenant }))
    })
}

/// The argument of `getSpend`: a tenant, a provider's name, or neither.
pub fn read_spender(json: &str) -> Checked<(Option<Tenant>, Option<String>)> {
    Fields::parse(json)?.read_all(|fields| match (read_tenant(fields)?, fields.text("provider")?) {
        (Some(_), Some(_)) => Err("spend is counted by tenant and by provider, not by both: give one".into()),
        // One tenant must not be shown everybody's.
        (None, _) if fields.mentions("tenant") => Err("tenant is undefined: leave it out to get the total".into()),
        given => Ok(given),
    })
}

/// A database's number will do for an id.
fn with_id(value: &Value) -> Option<Tenant> {
    if let Some(number) = value.as_i64() {
        return Some(Tenant::new(&number.to_string()));
    }
    value.as_str().filter(|id| (1..=LONGEST_ID).contains(&id.len()) && !id.starts_with('\0')).map(Tenant::new)
}
