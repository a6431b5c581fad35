//! An embeddable scheduling library with a pure, I/O-free core.

#![deny(clippy::disallowed_methods, clippy::disallowed_types)]
