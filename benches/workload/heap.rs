//! The benchmarks' memory allocator.
//!
//! Spark is timed on a heap whose pages are touched in advance and never given back. The system's
//! allocator returns them after each run, which would put the kernel's page faults under our timer.

#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;
