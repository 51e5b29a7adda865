//! Decisions as plain state machines. The time and the random generator are passed in; nothing here does I/O.

