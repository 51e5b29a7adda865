//! How an attempt fails, in the terms of the failover rules and in the words that the caller sees.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;

use crate::engine::credentials::KeyError;
use crate::engine::endpoint::Endpoint;
use crate::engine::failure::{Code, Failure};
use crate::monitor::millis;
use crate::net::{MAX_RESPONSE_BYTES, NetError};
use crate::policy::failover::FaultKind;
use crate::policy::limiter::Signals;
use crate::wire::classify::{Class, Refusal};
use crate::wire::{Request, StreamError};

pub enum AttemptError {
    Refused(Box<Refused>),
    Net(NetError),
    /// No secret was to be had, so nothing was sent.
    Credentials(Box<Failure>),
    /// The attempt's own time ran out while it waited for its secret.
    KeyTimedOut {
        limit: Duration,
        was_frozen: bool,
    },
    /// A stream ended before its answer did.
    Cut,
    TimedOut {
        limit: Duration,
        was_frozen: bool,
    },
}

pub struct Refused {
    pub refusal: Box<Refusal>,
    pub signals: Signals,
    pub request_id: Option<String>,
    /// The one that was sent. A key that changes may have forgotten it by now.
    pub secret: Option<Arc<str>>,
}

impl From<NetError> for AttemptError {
    fn from(error: NetError) -> Self {
        Self::Net(error)
    }
}

impl From<StreamError> for AttemptError {
    fn from(error: StreamError) -> Self {
        match error {
            StreamError::Refused(refusal) => Self::Refused(Box::new(Refused {
                refusal,
                signals: Signals::default(),
                request_id: None,
                secret: None,
            })),
            StreamError::Cut => Self::Cut,
            StreamError::TooLarge => Self::Net(NetError::TooLarge),
        }
    }
}

impl AttemptError {
    pub fn kind(&self) -> FaultKind {
        match self {
            Self::Refused(refused) => match refused.refusal.class {
                Class::RateLimit => FaultKind::RateLimit,
                Class::Quota => FaultKind::Quota,
                Class::NeverFits => FaultKind::NeverFits,
                Class::ContextTooLong => FaultKind::TooLong,
                Class::Auth => FaultKind::Auth,
                Class::UnknownModel => FaultKind::UnknownModel,
                Class::Overloaded => FaultKind::Server,
                Class::FailedGeneration => FaultKind::FailedGeneration,
                Class::BadRequest if !refused.refusal.cites_policy => FaultKind::BadRequest,
                Class::BadRequest | Class::Filtered => FaultKind::Forbidden,
            },
            Self::Net(NetError::NoSocket) => FaultKind::NoSocket,
            Self::Net(NetError::TooLarge) => FaultKind::Oversized,
            Self::Net(_) | Self::Credentials(_) | Self::Cut => FaultKind::Server,
            Self::TimedOut { .. } | Self::KeyTimedOut { .. } => FaultKind::Timeout,
        }
    }

    /// Whether the model may have worked on the request.
    pub fn may_be_billed(&self) -> bool {
        matches!(self, Self::Cut)
            || matches!(self.kind(), FaultKind::Timeout | FaultKind::Oversized | FaultKind::FailedGeneration)
    }

    pub fn was_frozen(&self) -> bool {
        matches!(self, Self::TimedOut { was_frozen: true, .. } | Self::KeyTimedOut { was_frozen: true, .. })
    }

    pub(super) fn sent_with(mut self, secret: Option<Arc<str>>) -> Self {
        if let Self::Refused(refused) = &mut self {
            refused.secret = secret;
        }
        self
    }

    /// Whether the provider's own secret was sent, and may be out of date. AWS says so with a 403.
    pub fn blames_secret(&self) -> bool {
        let Some(Refused { refusal, secret: Some(_), .. }) = self.refused() else { return false };
        let is_expired = refusal.status == 403 && refusal.message.contains("expired");
        refusal.class == Class::Auth && (refusal.status == 401 || is_expired)
    }

    pub fn refused(&self) -> Option<&Refused> {
        if let Self::Refused(refused) = self { Some(refused) } else { None }
    }

    /// Nothing of the key or of the request is left in the result, even where the provider echoed it.
    pub fn describe(self, endpoint: &Endpoint, call_headers: &HeaderMap, request: &Request) -> Box<Failure> {
        let name = &endpoint.config.name;
        match self {
            Self::Refused(refused) => refused.describe(endpoint, call_headers, request),
            Self::Net(NetError::Failed(cause) | NetError::Unreachable(cause)) => {
                // That is all that rustls says of a server that speaks plain HTTP.
                let is_plain = cause.ends_with("InvalidContentType");
                let hint = if is_plain { "; should baseURL start with http://?" } else { "" };
                Failure::at(name, Code::Network, format_args!("gave no answer: {cause} (at {}){hint}", endpoint.host()))
            }
            Self::Net(NetError::NoSocket) => {
                Failure::at(name, Code::Network, "was not called: no file descriptor is free")
            }
            Self::Net(NetError::TooLarge) => {
                let mebibytes = MAX_RESPONSE_BYTES >> 20;
                Failure::at(name, Code::Upstream, format_args!("sent more than the limit of {mebibytes} MiB"))
            }
            Self::Credentials(failure) => failure,
            Self::KeyTimedOut { limit, .. } => KeyError::Hung(limit).describe(name),
            Self::Cut => Failure::at(name, Code::Stream, "ended its stream before the answer was complete"),
            Self::TimedOut { limit, .. } => {
                Failure::at(name, Code::TimedOut, format_args!("sent nothing for {} ms", limit.as_millis()))
            }
        }
    }
}

impl Refused {
    fn describe(self, endpoint: &Endpoint, call_headers: &HeaderMap, request: &Request) -> Box<Failure> {
        let Self { mut refusal, signals, request_id, secret } = self;
        let mut secrets = endpoint.secrets(call_headers);
        secrets.extend(secret.as_deref().map(String::from));
        refusal.redact(&secrets, request.json());
        let code = match refusal.class {
            Class::RateLimit => Code::RateLimit,
            Class::Quota => Code::Quota,
            Class::ContextTooLong => Code::Context,
            Class::Filtered => Code::Filtered,
            Class::Auth => Code::Auth,
            Class::Overloaded | Class::FailedGeneration => Code::Upstream,
            _ if refusal.status / 100 == 3 => Code::Upstream,
            Class::NeverFits | Class::UnknownModel | Class::BadRequest => Code::BadRequest,
        };
        let what = format_args!("answered {}: {}", refusal.status, refusal.message);
        let mut failure = Failure::at(&endpoint.config.name, code, what);
        // An API that does not know a model says so in an error object.
        if refusal.status == 404 && refusal.error.is_none() {
            failure.message += " (is baseURL right? Most end in /v1)";
        }
        failure.status = Some(refusal.status);
        failure.retry_after = signals.retry_after.map(millis);
        failure.request_id = request_id.filter(|id| !secrets.iter().any(|key| key.len() > 7 && id.contains(key)));
        failure.error = refusal.error;
        failure
    }
}
