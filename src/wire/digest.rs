//! Names for lanes and cached answers that tell nothing of the keys and prompts in them.

use ring::digest::{Context, SHA256};

pub type Digest = [u8; 32];

/// Each part is preceded by its length, so that two lists never hash alike by moving a border.
pub fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Digest {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_le_bytes());
        context.update(part);
    }
    let mut digest = Digest::default();
    digest.copy_from_slice(context.finish().as_ref());
    digest
}

/// For tables in which a rare collision does no harm.
pub fn shorten(digest: &Digest) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}
