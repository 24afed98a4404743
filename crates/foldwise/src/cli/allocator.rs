//! Keeps the process's resident memory close to what it has allocated.

/// Makes the allocator return large blocks to the system when they are freed. By default glibc keeps blocks of up to
/// 32 MB in each thread's heap, which is faster but can exceed `--memory` by a quarter.
pub fn release_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: `mallopt` takes no pointer, and locks the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 17);
    }
}
