//! Fork-join parallelism that a run can switch off.

use std::hint::spin_loop;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rayon::Yield;

use crate::pool;

/// How long a thread spins before it falls back to rayon's waiting, which yields to the system and then sleeps.
const SPIN_TIMEOUT: Duration = Duration::from_micros(100);
/// In each period of runs, a few try the other number of threads.
const TRIAL_PERIOD: usize = 32;
const TRIAL_LENGTH: usize = 2;
const TRIAL_START: usize = 4;
const TRIAL_END: usize = TRIAL_START + TRIAL_LENGTH;
/// Hand-offs are negligible in work that takes longer than this.
const MAX_SERIAL_DURATION: Duration = Duration::from_millis(3);

/// The threads that a piece of work may use. Every result is independent of their number.
#[derive(Clone, Copy, Debug)]
pub(super) struct Threads(usize);

impl Threads {
    pub const ONE: Self = Self(1);

    /// All threads of the pool, or only the calling one.
    pub fn new(is_parallel: bool) -> Self {
        if is_parallel { Self(pool::install(rayon::current_num_threads)) } else { Self::ONE }
    }

    pub fn count(self) -> usize {
        self.0
    }

    /// These threads if `is_worthwhile`, and otherwise the calling one.
    pub fn only_if(self, is_worthwhile: bool) -> Self {
        if is_worthwhile { self } else { Self::ONE }
    }

    /// Runs `work` in the pool, unless there is one thread.
    pub fn install<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        if self.0 == 1 { work() } else { pool::install(work) }
    }

    /// Runs `work` while up to `thread_count - 1` other threads spin for its tasks. A small node takes a few
    /// microseconds, which is as long as rayon takes to hand a task to an idle thread.
    pub fn run_with_polling<R: Send>(self, thread_count: usize, work: impl FnOnce() -> R + Send) -> R {
        if self.0.min(thread_count) <= 1 {
            return work();
        }
        let is_finished = AtomicBool::new(false);
        pool::install(|| {
            let owner = rayon::current_thread_index();
            let poll = || {
                while rayon::current_thread_index() != owner
                    && spin_until(|| is_finished.load(Ordering::Relaxed) || rayon::yield_now() == Some(Yield::Executed))
                    && !is_finished.load(Ordering::Relaxed)
                {
                    spin_loop();
                }
            };
            rayon::in_place_scope(|scope| {
                for _ in 1..self.0.min(thread_count) {
                    scope.spawn(|_| poll());
                }
                let result = work();
                is_finished.store(true, Ordering::Relaxed);
                result
            })
        })
    }

    /// Applies `work` to each item, and returns the results in order.
    pub fn map<T: Send, R: Send>(self, items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
        if self.0 == 1 {
            return items.into_iter().map(work).collect();
        }
        let mut slots: Vec<_> = items.into_iter().map(|item| (Some(item), None)).collect();
        visit_in_parallel(&mut slots, &|(item, result)| *result = item.take().map(&work));
        slots.into_iter().filter_map(|(_, result)| result).collect()
    }
}

/// Chooses between all threads and one for a repeated piece of short work, by timing both. The cost of a hand-off
/// depends on whether the cores share a cache and on other processes, and both can change during a fit.
#[derive(Debug, Default)]
pub(super) struct ThreadSelector {
    is_serial: bool,
    run_count: usize,
    /// The last runs' durations, oldest first.
    durations: [Duration; 2 * TRIAL_LENGTH],
}

impl ThreadSelector {
    /// Runs `work` with `threads` or with one thread.
    pub fn run<R>(&mut self, threads: Threads, work: impl FnOnce(Threads) -> R) -> R {
        let start = Instant::now();
        let result = work(threads.only_if(!self.is_serial));
        self.durations.rotate_left(1);
        self.durations[2 * TRIAL_LENGTH - 1] = start.elapsed();
        self.run_count += 1;
        let (earlier, latest) = self.durations.split_at(TRIAL_LENGTH);
        let is_short = latest.iter().all(|&duration| duration < MAX_SERIAL_DURATION);
        match self.run_count % TRIAL_PERIOD {
            TRIAL_START => self.is_serial = !self.is_serial && is_short,
            TRIAL_END if latest.iter().min() > earlier.iter().min() => self.is_serial = !self.is_serial && is_short,
            _ => {}
        }
        result
    }
}

fn visit_in_parallel<T: Send>(items: &mut [T], visit: &(dyn Fn(&mut T) + Sync)) {
    match items {
        [] => {}
        [item] => visit(item),
        _ => {
            let (first_half, second_half) = items.split_at_mut(items.len() / 2);
            let is_second_running = AtomicBool::new(false);
            let visit_first = || {
                visit_in_parallel(first_half, visit);
                spin_until(|| !is_second_running.load(Ordering::Relaxed));
            };
            let visit_second = || {
                is_second_running.store(true, Ordering::Relaxed);
                visit_in_parallel(second_half, visit);
                is_second_running.store(false, Ordering::Relaxed);
            };
            pool::install(|| rayon::join(visit_first, visit_second));
        }
    }
}

/// Returns whether `condition` became true within [`SPIN_TIMEOUT`].
fn spin_until(condition: impl Fn() -> bool) -> bool {
    if condition() {
        return true;
    }
    let start = Instant::now();
    while start.elapsed() < SPIN_TIMEOUT {
        for _ in 0..8 {
            if condition() {
                return true;
            }
            spin_loop();
        }
    }
    false
}
