//! Huge pages for large panels, whose small pages would take longer to fault in than to fill.

const HUGE_PAGE: usize = 2 << 20;

/// Asks Linux to back the whole huge pages among `count` values with such pages. It is free to refuse.
#[allow(unsafe_code, reason = "the standard library has no `madvise`")]
pub(super) fn prefer_huge<T>(values: *const T, count: usize) {
    let skipped = values.addr().next_multiple_of(HUGE_PAGE) - values.addr();
    let bytes = (count * size_of::<T>()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > HUGE_PAGE {
        // SAFETY: this advice changes neither the contents of memory nor the right to use it, at any address.
        unsafe { libc::madvise(values.wrapping_byte_add(skipped).cast_mut().cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}
