//! The wire: HTTP, the dialects that providers speak, and what their replies mean.
