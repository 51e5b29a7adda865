/// What the program around the addon has set up. A worker thread has its own `process.env`, and Node its own
/// certificates, so both are asked for rather than read from the operating system.
pub trait Environment {
    /// Trimmed; None if unset or empty.
    fn variable(&self, name: &str) -> Option<String>;
    /// The certificates that Node trusts, as PEM.
    fn root_certificates(&self) -> String;
}
