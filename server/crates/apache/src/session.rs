//! Sessions, whose passwords Apache does not store but derives from their ids.

use zabra_tree::Session;
use zabra_wire::PASSWORD_LEN;

const SECRET: i64 = 0xB341_5C00;

pub fn imported(id: i64, timeout_ms: i32) -> Session {
    Session {
        timeout_ms: timeout_ms.max(0) as u32,
        password: password(id),
        owner: 0,
        local_to: None,
    }
}

/// The first bytes from `java.util.Random`, whose algorithm is part of its specification.
fn password(id: i64) -> [u8; PASSWORD_LEN] {
    const MULTIPLIER: u64 = 0x5_DEEC_E66D;
    let mut state = (id ^ SECRET) as u64 ^ MULTIPLIER;
    let mut password = [0; PASSWORD_LEN];
    for word in password.as_chunks_mut().0 {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((state >> 16) as u32).to_le_bytes();
    }
    password
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_javas() {
        // `new Random(42).nextInt()`
        assert_eq!(password(42 ^ SECRET)[..4], (-1_170_105_035_i32).to_le_bytes());
    }
}
