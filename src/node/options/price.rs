use super::fields::{Checked, Fields};
use crate::engine::config::{Price, Prices};

const DEAREST: f64 = 1e12;

pub fn read_prices(fields: &mut Fields) -> Checked<Prices> {
    let usual = fields.take("price", "an object", |price| price.as_object().cloned())?;
    let mut prices =
        Prices { usual: usual.map(|it| fields.nested("price", it, read_price)).transpose()?, ..Prices::default() };
    let by_model =
        fields.take("prices", "an object of prices by model, such as { 'gpt-5': { input, output } }", |all| {
            all.as_object()?.iter().map(|(model, price)| Some((model.clone(), price.as_object()?.clone()))).collect()
        })?;
    for (model, price) in by_model.unwrap_or(Vec::new()) {
        let price = fields.nested(&format!("prices['{model}']"), price, read_price)?;
        prices.by_model.insert(model, price);
    }
    Ok(prices)
}

fn read_price(fields: &mut Fields) -> Checked<Price> {
    let (Some(input), Some(output)) = (fields.number("input", 0.0, DEAREST)?, fields.number("output", 0.0, DEAREST)?)
    else {
        return Err(format!("{} needs both input and output, per million tokens", fields.path().trim_end_matches('.')));
    };
    let usual = Price::new(input, output);
    Ok(Price {
        cached_input: fields.number("cachedInput", 0.0, DEAREST)?.unwrap_or(usual.cached_input),
        cache_write: fields.number("cacheWrite", 0.0, DEAREST)?.unwrap_or(usual.cache_write),
        ..usual
    })
}
