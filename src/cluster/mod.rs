//! The manager's side of a cluster, for a caller that owns its nodes and hands out room on them.
//!
//! An [`Inventory`] tracks the nodes and what is claimed on them, and asks a [`Placement`] where
//! each claim should go. It has no clock and no queue, so it suits a scheduler that has its own.
//!
//! A [`JobMaster`] adds a queue of jobs, [fair sharing](crate::share), preemption, and nodes that
//! come and go. It gives each job [`Executor`]s: an executor is room on one node, with the process
//! that runs in it. A job's *driver* is the process that directs the job, as in Spark, and is
//! unrelated to `transport::Driver`.
//!
//! ```
//! use wharfinger::Resources;
//! use wharfinger::cluster::{ClaimRequest, Inventory, Node};
//!
//! let cores = |count| Resources::new().with_cores(count);
//! let mut inventory = Inventory::new();
//! inventory.add_node(Node::new("n1", cores(8)))?;
//! inventory.add_node(Node::new("n2", cores(4)))?;
//!
//! let request = ClaimRequest::new(cores(4));
//! let claims = inventory.claim_all(&request, 3).expect("twelve cores are free");
//! assert_eq!(inventory.claim(&request), None);
//! println!("{}", inventory.explain(&request, 1)); // Says that both nodes are short of cores.
//!
//! inventory.release(claims[0]);
//! assert!(inventory.claim(&request).is_some());
//! # Ok::<(), wharfinger::Error>(())
//! ```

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
