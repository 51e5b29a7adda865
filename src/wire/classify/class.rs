//! The kinds of refusal that call for different handling.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    RateLimit,
    /// No credit, or a budget that waiting will not refill soon.
    Quota,
    /// The request is larger than the key's whole token limit, or than its credit pays for. Smaller ones pass.
    NeverFits,
    ContextTooLong,
    Filtered,
    Auth,
    /// The model or the URL is wrong for this provider.
    UnknownModel,
    Overloaded,
    /// This one request failed, as when the model wrote a malformed tool call or a lock was held. Another try may pass,
    /// but some requests fail every time, so it says nothing of the provider's health.
    FailedGeneration,
    BadRequest,
}
