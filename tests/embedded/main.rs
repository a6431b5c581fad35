//! The embedded cluster in its three views, and the conformance kit.

#![cfg(feature = "sim")]

mod asks;
mod conformance;
mod creates;
mod nodes;
mod offers;
mod properties;
mod queues;
mod sessions;
mod support;
