//! What every simulated machine reports about itself.

pub(crate) const MEMORY_SIZE: usize = 8 << 30;

/// The auxiliary vector. It has no `AT_SYSINFO_EHDR`, so no guest finds the vDSO's real clock.
pub(crate) const AUXILIARY_VECTOR: [[u64; 2]; 4] = [
    [libc::AT_PAGESZ, 4096],
    [libc::AT_CLKTCK, 100],
    [libc::AT_SECURE, 0],
    [libc::AT_NULL, 0],
];
