//! Why a call failed.

use std::sync::Arc;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::policy::shedding::WaitReason;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Code {
    Invalid,
    BadRequest,
    Context,
    Filtered,
    Auth,
    RateLimit,
    Quota,
    Upstream,
    Network,
    TimedOut,
    Stream,
    OpenBreaker,
    QueueFull,
    Budget,
    Shutdown,
}

impl Serialize for Code {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::Invalid => "EINVALID",
            Self::BadRequest => "EBADREQUEST",
            Self::Context => "ECONTEXT",
            Self::Filtered => "EFILTERED",
            Self::Auth => "EAUTH",
            Self::RateLimit => "ERATELIMIT",
            Self::Quota => "EQUOTA",
            Self::Upstream => "EUPSTREAM",
            Self::Network => "ENETWORK",
            Self::TimedOut => "ETIMEDOUT",
            Self::Stream => "ESTREAM",
            Self::OpenBreaker => "EOPENBREAKER",
            Self::QueueFull => "EQUEUEFULL",
            Self::Budget => "EBUDGET",
            Self::Shutdown => "ESHUTDOWN",
        }
    }

    /// A stand-in answer would hide a mistake that only the caller can mend.
    pub fn is_callers(self) -> bool {
        matches!(self, Self::Invalid | Self::BadRequest | Self::Context | Self::Filtered | Self::Auth)
    }

    /// The client turned the call away itself.
    pub fn is_rejection(self) -> bool {
        matches!(self, Self::OpenBreaker | Self::QueueFull | Self::Budget | Self::Shutdown)
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub status: Option<u16>,
    pub provider: Option<Arc<str>>,
    pub attempts: u32,
    /// Milliseconds.
    pub retry_after: Option<f64>,
    pub waited_for: Option<WaitReason>,
    pub request_id: Option<String>,
    pub error: Option<Value>,
    pub errors: Vec<Failure>,
    pub exhausted: bool,
    pub stops_batch: bool,
    pub cause: Option<Cause>,
    /// No key was to be had. That is an outage of the provider, but for this client only.
    #[serde(skip)]
    pub lacks_key: bool,
}

/// An error of the user's own code, which its client keeps under `id`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cause {
    pub client: u32,
    pub id: u32,
}

/// Boxed, as it sits in the state of every waiting call.
pub type Outcome<T> = Result<T, Box<Failure>>;

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            code,
            message: message.into(),
            status: None,
            provider: None,
            attempts: 0,
            retry_after: None,
            waited_for: None,
            request_id: None,
            error: None,
            errors: Vec::new(),
            exhausted: false,
            stops_batch: false,
            cause: None,
            lacks_key: false,
        })
    }

    pub fn at(provider: &Arc<str>, code: Code, what: impl std::fmt::Display) -> Box<Self> {
        let mut failure = Self::new(code, format!("{provider} {what}"));
        failure.provider = Some(provider.clone());
        failure
    }

    pub fn is_callers(&self) -> bool {
        self.code.is_callers() && !self.lacks_key
    }

    pub fn invalid(message: String) -> Box<Self> {
        Self::new(Code::Invalid, message)
    }
}
