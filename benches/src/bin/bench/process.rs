//! What a process uses, from Linux's `/proc`. Elsewhere, the figures are missing.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

pub use crate::allocator::unreclaimable_memory;

/// Linux reports times in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

/// The most resident memory of this process or a child, since the last call or its start.
pub fn take_peak_memory(process: u32) -> Option<u64> {
    let peak = field(&format!("/proc/{process}/status"), "VmHWM")?;
    // Where this is refused, the next peak covers the earlier ones too, and so is only too high.
    let _ = fs::write(format!("/proc/{process}/clear_refs"), "5");
    Some(peak.strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

static UNRECLAIMABLE_PEAK: AtomicU64 = AtomicU64::new(0);

/// The bytes of all the files below a directory.
pub fn disk_use(path: &Path) -> u64 {
    match path.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| disk_use(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |metadata| metadata.len()),
    }
}

/// Linux keeps no peak of unreclaimable memory, so a thread samples it from now on.
pub fn sample_unreclaimable_memory() {
    const INTERVAL: Duration = Duration::from_millis(5);
    thread::spawn(move || {
        while let Some(held) = unreclaimable_memory() {
            UNRECLAIMABLE_PEAK.fetch_max(held, Relaxed);
            thread::sleep(INTERVAL);
        }
    });
}

/// The highest sample since the last call.
pub fn take_peak_unreclaimable_memory() -> Option<u64> {
    Some(UNRECLAIMABLE_PEAK.swap(0, Relaxed)).filter(|bytes| *bytes > 0)
}

/// User and system time, over all threads.
pub fn cpu_time() -> Option<Duration> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // Fields 14 and 15. The second is the program's name, which may hold spaces.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(TICK * times.map(|ticks| ticks.parse::<u32>().ok()).sum::<Option<u32>>()?)
}

pub fn processor() -> Option<String> {
    field("/proc/cpuinfo", "model name")
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let (_, value) = text.lines().find(|line| line.starts_with(name))?.split_once(':')?;
    Some(value.trim().into())
}
