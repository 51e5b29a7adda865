//! Replies for an SDK that no provider has written. `url` is the SDK's, and tells its format.

use napi::Result;
use napi_derive::napi;

use super::convert::invalid;
use crate::wire::sdk_reply;

#[napi(object)]
pub struct SdkBody {
    pub text: String,
    pub is_stream: bool,
}

#[napi(catch_unwind)]
pub fn sdk_error_body(url: String, error: String) -> String {
    sdk_reply::error_body(&url, &error)
}

#[napi(catch_unwind)]
pub fn sdk_error_event(url: String, error: String) -> String {
    sdk_reply::error_event(&url, &error)
}

#[napi(catch_unwind)]
pub fn sdk_fallback_request(url: String, request: String) -> String {
    sdk_reply::fallback_request(&url, request)
}

#[napi(catch_unwind)]
pub fn sdk_stand_in(url: String, request: String, answer: String) -> Result<SdkBody> {
    let (text, is_stream) = sdk_reply::stand_in(&url, request, &answer).map_err(invalid)?;
    Ok(SdkBody { text, is_stream })
}
