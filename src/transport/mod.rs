//! The two traits that a transport implements.

mod managers;

pub use managers::{NodeManager, ResourceManager};
