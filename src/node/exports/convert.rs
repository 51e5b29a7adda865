use napi::{Error, Status};
use serde::Serialize;

/// JavaScript turns this into a TypeError.
pub fn invalid(message: String) -> Error {
    Error::new(Status::InvalidArg, message)
}

pub fn json(value: &impl Serialize) -> napi::Result<String> {
    serde_json::to_string(value).map_err(|error| Error::from_reason(error.to_string()))
}
