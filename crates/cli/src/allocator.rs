//! The allocator. The benchmarks include this file, so that they measure the same one.
#![expect(unsafe_code, reason = "mimalloc's options have no safe interface")]

use libmimalloc_sys::{mi_option_set_default, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The milliseconds for which freed memory is kept. The bindings have no name for it.
const PURGE_DELAY: mi_option_t = 15;

/// A second's worth of freed memory can be half of a small limit. To give it back sooner costs time,
/// so it is done only under a limit of the user's.
pub fn give_memory_back_soon() {
    // SAFETY: It stores one word, of which other threads may read the old value or the new.
    unsafe { mi_option_set_default(PURGE_DELAY, 10) }
}

#[test]
fn the_option_is_the_one_that_defaults_to_a_second() {
    // SAFETY: It only reads.
    assert_eq!(unsafe { libmimalloc_sys::mi_option_get(PURGE_DELAY) }, 1000);
}
