//! The process has only so many file descriptors, and each socket takes one.

use std::io;
use std::sync::LazyLock;

/// Below the number of ports that one address can open towards another.
const MOST_SOCKETS: u64 = 16_000;
/// EMFILE and ENFILE, or WSAEMFILE.
const OUT_OF_DESCRIPTORS: &[i32] = if cfg!(windows) { &[10024] } else { &[24, 23] };

/// Leaves a quarter of the process's file descriptors to the program around the addon.
pub fn max_sockets() -> u32 {
    static MAX: LazyLock<u32> = LazyLock::new(|| {
        #[cfg(unix)]
        let allowed = rlimit::Resource::NOFILE.get_soft().map_or(MOST_SOCKETS, |limit| limit / 4 * 3);
        #[cfg(not(unix))]
        let allowed = MOST_SOCKETS;
        allowed.clamp(1, MOST_SOCKETS) as u32
    });
    *MAX
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|code| OUT_OF_DESCRIPTORS.contains(&code))
}
