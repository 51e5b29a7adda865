use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::HeaderMap;

use crate::policy::budget::Budget;

/// Priorities may have fractions, so they are kept in thousandths.
pub const DEFAULT_PRIORITY: u32 = 5000;
/// A batch yields to calls that someone is waiting for.
const BATCH_PRIORITY: u32 = 9000;

/// On whose behalf a call is made.
#[derive(Clone, Debug)]
pub struct Tenant {
    pub id: Arc<str>,
    pub weight: f64,
    /// Boxed, as most tenants have none.
    pub budget: Option<Box<Budget>>,
}

impl Tenant {
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), weight: 1.0, budget: None }
    }
}

/// A time that is not given is the client's.
#[derive(Clone, Debug)]
pub struct CallOptions {
    pub priority: u32,
    pub timeout: Option<Duration>,
    pub deadline: Option<Duration>,
    pub max_wait: Option<Duration>,
    pub headers: HeaderMap,
    pub providers: Option<Vec<String>>,
    pub fallback: bool,
    pub session: Option<Box<str>>,
    pub tenant: Option<Tenant>,
}

impl Default for CallOptions {
    fn default() -> Self {
        Self {
            priority: DEFAULT_PRIORITY,
            timeout: None,
            deadline: None,
            max_wait: None,
            headers: HeaderMap::new(),
            providers: None,
            fallback: true,
            session: None,
            tenant: None,
        }
    }
}

impl CallOptions {
    pub fn tenant_id(&self) -> Option<&str> {
        self.tenant.as_ref().map(|tenant| &*tenant.id)
    }

    pub fn tenant_budget(&self) -> Option<&Budget> {
        self.tenant.as_ref()?.budget.as_deref()
    }

    /// Those of a call that gives none.
    pub fn standard() -> Arc<Self> {
        static STANDARD: LazyLock<Arc<CallOptions>> = LazyLock::new(Arc::default);
        STANDARD.clone()
    }
}

pub struct BatchConfig {
    pub call: CallOptions,
    pub max_outage: Duration,
}

impl Default for BatchConfig {
    fn default() -> Self {
        let call = CallOptions { priority: BATCH_PRIORITY, fallback: false, ..CallOptions::default() };
        Self { call, max_outage: Duration::from_secs(3600) }
    }
}
