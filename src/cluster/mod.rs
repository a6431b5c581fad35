//! The other side, for hosts that own their nodes.
//!
//! An [`Inventory`] keeps the nodes and what is claimed on them, and asks a [`Placement`] where
//! claims should go. A [`JobMaster`] adds workers that come and go, and a queue of jobs.

mod books;
mod inventory;
mod master;
mod node;
mod order;
mod placement;
mod placing;
mod refusal;
mod request;
mod views;

pub use books::ClaimId;
pub use inventory::Inventory;
pub use master::{
    EndedJob, Executor, ExecutorId, ExecutorSpec, ExecutorState, JobAction, JobEnd, JobId,
    JobMaster, JobMasterConfig, JobMasterSnapshot, JobPolicies, JobSpec, JobStatus, JobUpdate,
};
pub use node::Node;
pub use order::NodeOrder;
pub use placement::{LeastWaste, Pack, Placement, Spread};
pub use placing::{NodeGroup, NodeKey, Placing};
pub use refusal::{Obstacle, Refusal};
pub use request::ClaimRequest;
pub use views::{ClaimView, NodeView};
