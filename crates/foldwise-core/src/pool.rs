//! The threads that foldwise owns, and the one way to watch and cancel their work.
//!
//! Parallel code is plain rayon inside [`install`]. It must split its work in a way that does not depend on the
//! number of threads, and call [`checkpoint`] every few milliseconds.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;

use crate::{Error, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
struct Signals {
    cancelled: AtomicBool,
    stage: Mutex<String>,
}

struct Pool {
    workers: rayon::ThreadPool,
    signals: Arc<Signals>,
}

struct Pools {
    process: u32,
    threads: Option<usize>,
    shared: Option<Arc<Pool>>,
    /// Watched work has a pool to itself, so that cancelling it cancels nothing else.
    idle: Vec<Pool>,
}

static POOLS: Mutex<Pools> = Mutex::new(Pools { process: 0, threads: None, shared: None, idle: Vec::new() });

thread_local! {
    static SIGNALS: OnceCell<Arc<Signals>> = const { OnceCell::new() };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pools {
    fn current() -> MutexGuard<'static, Self> {
        let mut pools = lock(&POOLS);
        if pools.process != std::process::id() {
            // A forked child inherits the pools without their threads, and could hang in dropping them.
            std::mem::forget((pools.shared.take(), std::mem::take(&mut pools.idle)));
            pools.process = std::process::id();
        }
        pools
    }

    fn threads(&self) -> usize {
        let from_environment = || ["FOLDWISE_THREADS", "OMP_NUM_THREADS"].into_iter().find_map(read_thread_count);
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.threads.or_else(from_environment).unwrap_or_else(cores)
    }

    fn build(&self) -> Pool {
        let signals = Arc::<Signals>::default();
        let for_workers = Arc::clone(&signals);
        let workers = rayon::ThreadPoolBuilder::new()
            .num_threads(self.threads())
            .thread_name(|index| format!("foldwise-{index}"))
            .stack_size(8 << 20)
            .start_handler(move |_| SIGNALS.with(|own| _ = own.set(Arc::clone(&for_workers))))
            .build()
            .expect("the system allows new threads");
        Pool { workers, signals }
    }
}

/// The positive count in an environment variable. Of OpenMP's list of counts per nesting level, it is the first.
fn read_thread_count(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.split(',').next()?.trim().parse().ok().filter(|&count| count > 0)
}

/// Sets the number of threads for later work. `None` means `FOLDWISE_THREADS`, `OMP_NUM_THREADS`, or else one per core.
pub fn set_threads(threads: Option<usize>) {
    let mut pools = Pools::current();
    *pools = Pools { process: pools.process, threads, shared: None, idle: Vec::new() };
}

fn inside_pool() -> bool {
    SIGNALS.with(|signals| signals.get().is_some())
}

/// Runs `work` where rayon uses foldwise's threads. Nested calls cost nothing.
pub fn install<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if inside_pool() {
        return work();
    }
    shared().workers.install(work)
}

fn shared() -> Arc<Pool> {
    let mut pools = Pools::current();
    let pool = pools.shared.clone().unwrap_or_else(|| Arc::new(pools.build()));
    Arc::clone(pools.shared.insert(pool))
}

/// Hands each item to `work`, in parallel and in any order. The calling thread stands in for one of the pool's, so
/// brief work does not wait for a thread to wake.
pub(crate) fn share<I>(items: impl ExactSizeIterator<Item = I> + Send, work: impl Fn(I) + Sync) -> Result<()> {
    let (count, items) = (items.len(), Mutex::new(items));
    let next = || checkpoint().ok().and_then(|()| lock(&items).next());
    take_turns(count, &|| std::iter::from_fn(next).for_each(&work));
    checkpoint()
}

fn take_turns<'a>(most_threads: usize, turn: &'a (dyn Fn() + Sync)) {
    let in_scope = |scope: &rayon::Scope<'a>, threads: usize| {
        (1..threads.min(most_threads)).for_each(|_| scope.spawn(|_| turn()));
        turn()
    };
    if most_threads <= 1 {
        turn()
    } else if inside_pool() {
        rayon::in_place_scope(|scope| in_scope(scope, rayon::current_num_threads()))
    } else {
        let workers = &shared().workers;
        workers.in_place_scope(|scope| in_scope(scope, workers.current_num_threads()))
    }
}

/// Runs `work` as [`install`] does, while this thread hands `go_on` the current [`stage`] twenty times a second.
/// Once that returns false, every [`checkpoint`] in the work fails.
pub fn watch<R: Send>(work: impl FnOnce() -> R + Send, mut go_on: impl FnMut(&str) -> bool) -> R {
    let mut pools = Pools::current();
    let pool = pools.idle.pop().unwrap_or_else(|| pools.build());
    let threads = pools.threads;
    drop(pools);
    pool.signals.cancelled.store(false, Ordering::Relaxed);
    lock(&pool.signals.stage).clear();
    let mut result = None;
    pool.workers.in_place_scope(|scope| {
        let (running, finished) = mpsc::channel::<()>();
        let result = &mut result;
        scope.spawn(move |_| {
            *result = Some(work());
            drop(running);
        });
        while finished.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
            let stage = lock(&pool.signals.stage).clone();
            if !go_on(&stage) {
                pool.signals.cancelled.store(true, Ordering::Relaxed);
                break;
            }
        }
    });
    let mut pools = Pools::current();
    if pools.threads == threads {
        pools.idle.push(pool);
    }
    result.expect("the scope waits for the work")
}

/// Fails once the watcher has cancelled this work.
pub fn checkpoint() -> Result<()> {
    let cancelled = SIGNALS.with(|own| own.get().is_some_and(|signals| signals.cancelled.load(Ordering::Relaxed)));
    if cancelled { Err(Error::Cancelled) } else { Ok(()) }
}

/// Tells the watcher what the work is doing now, such as "reading the table".
pub fn stage(name: impl Into<String>) {
    SIGNALS.with(|own| own.get().map(|signals| *lock(&signals.stage) = name.into()));
}
