//! Puts an attempt's fault into the words and the code that the caller sees.

use super::attempt::Fault;
use super::failure::{Code, Failure};
use super::options::CallOptions;
use super::upstream::Upstream;
use crate::monitor::millis;
use crate::net::{MAX_RESPONSE_BYTES, NetError};
use crate::wire::classify::Class;

impl Fault {
    /// Nothing of the key or of `request` is left in the result, even where the provider echoed it.
    pub fn describe(self, upstream: &Upstream, options: &CallOptions, request: &str) -> Box<Failure> {
        let name = &upstream.name;
        match self {
            Self::Refused { mut refusal, retry_after, request_id } => {
                let secrets = upstream.options.endpoint.secrets(&options.headers);
                refusal.redact(&secrets, request);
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
                let mut failure =
                    Failure::at(name, code, format_args!("answered {}: {}", refusal.status, refusal.message));
                // An API that does not know a model says so in an error object.
                if refusal.status == 404 && refusal.error.is_none() {
                    failure.message += " (is baseURL right? Most end in /v1)";
                }
                failure.status = Some(refusal.status);
                failure.retry_after = retry_after.map(millis);
                failure.request_id =
                    request_id.filter(|id| !secrets.iter().any(|key| key.len() > 7 && id.contains(key)));
                failure.error = refusal.error;
                failure
            }
            Self::Wire(NetError::Unreachable(cause) | NetError::Failed(cause)) => {
                let host = upstream.options.endpoint.host();
                // That is all that rustls says of a server that speaks plain HTTP.
                let hint =
                    if cause.ends_with("InvalidContentType") { "; should baseURL start with http://?" } else { "" };
                Failure::at(name, Code::Network, format_args!("gave no answer: {cause} (at {host}){hint}"))
            }
            Self::Wire(NetError::NoSocket) => {
                Failure::at(name, Code::Network, "was not called: no file descriptor is free")
            }
            Self::Wire(NetError::TooLarge) => Failure::at(
                name,
                Code::Upstream,
                format_args!("sent more than the limit of {} MiB", MAX_RESPONSE_BYTES >> 20),
            ),
            Self::Cut => Failure::at(name, Code::Stream, "ended its stream before the answer was complete"),
            Self::TimedOut(limit) => {
                Failure::at(name, Code::TimedOut, format_args!("sent nothing for {} ms", limit.as_millis()))
            }
        }
    }
}
