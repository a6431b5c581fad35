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
pub(crate) mod scheduler;
mod views;

pub use books::ClaimId;
pub use inventory::Inventory;
pub(crate) use master::wire;
pub use master::{
    DriverMessage, DriverReply, EndedJob, Executor, ExecutorId, ExecutorSpec, ExecutorState,
    JobAction, JobEnd, JobId, JobMaster, JobMasterConfig, JobMasterMetrics, JobMasterSnapshot,
    JobNotice, JobPolicies, JobSpec, JobStatus, JobUpdate, NodeMessage,
};
pub use node::Node;
pub use order::NodeOrder;
pub use placement::{LeastWaste, Pack, Placement, PlacementKind, Spread};
pub use placing::{NodeGroup, NodeKey, Placing};
pub use refusal::{Obstacle, Refusal};
pub use request::ClaimRequest;
pub use scheduler::PreemptionConfig;
pub use views::{ClaimView, NodeView};
