//! Device shares, pools and the per-host ledger.

mod ledger;
mod pool;
