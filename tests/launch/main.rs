//! Launch specs, as hosts write them and as transports fill them.

mod checks;
mod files;
mod filling;
#[cfg(feature = "serde")]
mod written;
