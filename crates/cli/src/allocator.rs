//! The allocator. The benchmarks include this file, so that they measure the same one.
//!
//! It keeps freed memory for a second, which is fast, and can be half of a small limit. So a thread watches the process, and
//! near the limit has memory given back as it is freed.
#![expect(unsafe_code, reason = "mimalloc's options and prctl have no safe interface")]

use std::ffi::c_long;
use std::time::Duration;
use std::{fs, thread};

use libmimalloc_sys::{mi_collect, mi_option_set_default, mi_option_t};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The milliseconds for which freed memory is kept. The bindings have no name for it.
const PURGE_DELAY: mi_option_t = 15;
const USUAL_DELAY: c_long = 1000;
/// The most that one core can fill in a second.
const BYTES_A_SECOND: f64 = 4e9;

/// Helps the process to stay within the limit that was given, or else the default.
pub fn hold_within(given: Option<usize>) {
    let Some(limit) = given.or_else(snowmelt::default_memory_limit).map(|it| it as u64) else {
        return;
    };
    if unreclaimable_memory().is_none() {
        return set_purge_delay(if given.is_some() { 10 } else { USUAL_DELAY });
    }
    // Huge pages cost each thread megabytes that it does not use.
    #[cfg(target_os = "linux")]
    if limit < 4 << 30 {
        // SAFETY: It only sets a flag of the process.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64) };
    }
    if thread::Builder::new().name("snowmelt-memory".into()).spawn(move || watch(limit)).is_err() {
        set_purge_delay(0);
    }
}

fn watch(limit: u64) {
    let speed = BYTES_A_SECOND * thread::available_parallelism().map_or(1, usize::from) as f64;
    while let Some(held) = unreclaimable_memory() {
        if held < limit / 4 * 3 {
            thread::sleep(Duration::from_secs_f64((limit - held) as f64 / speed));
            continue;
        }
        // SAFETY: Any thread may call it at any time.
        unsafe { mi_collect(true) };
        while unreclaimable_memory() > Some(limit / 3 * 2) {
            set_purge_delay(0);
            thread::sleep(Duration::from_secs(1));
        }
        set_purge_delay(USUAL_DELAY);
    }
}

fn set_purge_delay(milliseconds: c_long) {
    // SAFETY: It stores one word, of which other threads may read the old value or the new.
    unsafe { mi_option_set_default(PURGE_DELAY, milliseconds) }
}

/// The resident memory that has no disk behind it. Only Linux tells.
pub fn unreclaimable_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = |name| {
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        value.trim().strip_suffix(" kB")?.parse::<u64>().ok()
    };
    Some(["RssAnon:", "RssShmem:"].map(kilobytes).into_iter().sum::<Option<u64>>()? * 1024)
}

#[test]
fn the_option_is_the_one_that_defaults_to_a_second() {
    // SAFETY: It only reads.
    assert_eq!(unsafe { libmimalloc_sys::mi_option_get(PURGE_DELAY) }, USUAL_DELAY);
}
