//! Keeps a stream's events the same however the network splits its bytes, in linear time and bounded memory.

use std::mem;

/// A buffer that one large event grew is not kept for the rest of the stream.
const KEPT_CAPACITY: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EventTooLarge;

/// Server-sent events, of which only `data` matters: every provider repeats an event's name inside it.
pub struct SseParser {
    max_event_bytes: usize,
    /// A line whose end has not come yet. It is never searched again.
    line: Vec<u8>,
    /// The event's `data` lines so far, each followed by LF.
    data: Vec<u8>,
    is_first_line: bool,
    is_after_cr: bool,
}

impl SseParser {
    pub fn new(max_event_bytes: usize) -> Self {
        Self { max_event_bytes, line: Vec::new(), data: Vec::new(), is_first_line: true, is_after_cr: false }
    }

    /// Calls `on_event` with the data of each event that `bytes` completes. An error ends the stream.
    pub fn feed(&mut self, mut bytes: &[u8], on_event: &mut impl FnMut(&str)) -> Result<(), EventTooLarge> {
        while let [first, after_first @ ..] = bytes {
            if mem::take(&mut self.is_after_cr) && *first == b'\n' {
                bytes = after_first;
                continue;
            }
            let (piece, rest) = bytes.split_at(memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()));
            if self.data.len() + self.line.len() + piece.len() > self.max_event_bytes {
                return Err(EventTooLarge);
            }
            let [line_end, rest @ ..] = rest else {
                self.line.extend_from_slice(piece);
                break;
            };
            self.end_line(piece, on_event);
            self.is_after_cr = *line_end == b'\r';
            bytes = rest;
        }
        Ok(())
    }

    /// At the end of the body: gives a last event that lacks its blank line.
    pub fn finish(&mut self, on_event: &mut impl FnMut(&str)) {
        self.end_line(b"", on_event);
        self.end_event(on_event);
    }

    fn end_line(&mut self, last_piece: &[u8], on_event: &mut impl FnMut(&str)) {
        let mut held = mem::take(&mut self.line);
        let mut line = last_piece;
        if !held.is_empty() {
            held.extend_from_slice(last_piece);
            line = &held;
        }
        if mem::take(&mut self.is_first_line) {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        if line.is_empty() {
            self.end_event(on_event);
        } else if let Some([b':', b' ', value @ ..] | [b':', value @ ..] | value @ []) = line.strip_prefix(b"data") {
            self.data.extend_from_slice(value);
            self.data.push(b'\n');
        }
    }

    fn end_event(&mut self, on_event: &mut impl FnMut(&str)) {
        if let Some(data) = self.data.strip_suffix(b"\n") {
            // The lossy reader is several times slower, even on valid text.
            match str::from_utf8(data) {
                Ok(text) => on_event(text),
                Err(_) => on_event(&String::from_utf8_lossy(data)),
            }
        }
        self.data.clear();
        self.data.shrink_to(KEPT_CAPACITY);
    }
}

#[cfg(test)]
mod tests;
