//! Target and preferences, less what is held, is what to ask for.

mod builder;
mod default;
mod demand;
mod paged;
mod preferences;
mod table;

pub use builder::RequestBuilder;
pub use default::{DefaultRequestBuilder, RequestConfig};
pub use demand::{Demand, ProfileDemand};
pub use preferences::Preferences;
pub(crate) use preferences::Wishes;
pub use table::{AskRows, AskTable};
