use std::collections::HashMap;
use std::sync::Arc;

use http::HeaderMap;
use url::Url;

use super::price::Prices;
use crate::engine::credentials::Credentials;
use crate::policy::budget::Budget;
use crate::policy::limiter::Limits;
use crate::wire::Dialect;

pub struct ProviderConfig {
    pub name: Arc<str>,
    pub base_url: Url,
    pub credentials: Arc<dyn Credentials>,
    /// Whose limit its calls draw on, in place of its credentials.
    pub account: Option<String>,
    pub headers: HeaderMap,
    pub dialect: Dialect,
    pub model: Option<Arc<str>>,
    /// The call's model to this provider's. With any, another model gets `model` or skips this provider.
    pub models: HashMap<String, String>,
    /// An entry of `providers` always gets its own model; a flat endpoint's is only a default.
    pub pins_model: bool,
    /// Entries with the same are equals.
    pub pool: Option<Arc<str>>,
    pub limits: Limits,
    pub context_window: Option<u32>,
    pub prices: Prices,
    pub budget: Option<Budget>,
    pub min_quality: f64,
}

impl ProviderConfig {
    /// It is named after its host.
    pub fn new(base_url: Url, credentials: Arc<dyn Credentials>, dialect: Dialect) -> Self {
        Self {
            name: base_url[url::Position::BeforeHost..url::Position::AfterPort].into(),
            base_url,
            credentials,
            account: None,
            headers: HeaderMap::new(),
            dialect,
            model: None,
            models: HashMap::new(),
            pins_model: false,
            pool: None,
            limits: Limits::default(),
            context_window: None,
            prices: Prices::default(),
            budget: None,
            min_quality: 0.7,
        }
    }

    /// Whether others in its lane may have another key, so that a refusal of this one says nothing of theirs.
    pub fn shares_lane_across_keys(&self) -> bool {
        self.account.is_some() || self.credentials.changes()
    }

    /// Why no budget could hold for it, if none could.
    pub fn check_priced(&self) -> Result<(), String> {
        let mut models = self.model.as_deref().into_iter().chain(self.models.values().map(String::as_str));
        let what = match models.find(|model| self.prices.of(Some(model)).is_none()) {
            _ if self.prices.is_empty() => String::new(),
            Some(model) => format!(" for {model}"),
            None => return Ok(()),
        };
        Err(format!("a budget needs prices, and {} has none{what}: give it price: {{ input, output }}", self.name))
    }

    /// The model that this provider is sent for a call that names `requested`.
    pub fn model_for<'a>(&'a self, requested: Option<&'a str>) -> Option<&'a str> {
        let own = self.model.as_deref();
        if !self.models.is_empty() {
            return requested.and_then(|requested| self.models.get(requested)).map(String::as_str).or(own);
        }
        if self.pins_model { own.or(requested) } else { requested.or(own) }
    }
}
