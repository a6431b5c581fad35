//! What is said to one node, and what its answers mean.

use wharfinger::message::LaunchResult;
use wharfinger::{Exit, ExitCause};

use crate::error::{Error, Result};
use crate::ipc::Channel;
use crate::proto;

const COMPLETE: i32 = 3;

pub(super) fn refused(cause: ExitCause, why: impl ToString) -> LaunchResult {
    LaunchResult::Refused(Exit::new(cause).with_diagnostics(why.to_string()))
}

/// A start cannot run twice, since the node refuses a container that it has seen. So after a lost
/// reply or a refusal the node's own record decides, and a start that it has no record of may go again.
///
/// An error means that the node has not taken the start, and might a little later.
pub(super) fn start(
    channel: &mut Channel,
    id: proto::ContainerId,
    start: proto::Start,
) -> Result<LaunchResult> {
    let request = proto::StartRequest { starts: vec![start] };
    let mut in_doubt = false;
    for _ in 0..2 {
        let Err(error) = try_start(channel, &request) else {
            return Ok(LaunchResult::Accepted);
        };
        let lost = matches!(error, Error::NoReply { .. });
        in_doubt |= lost;
        if in_doubt || error.class().is_some() {
            match status(channel, id) {
                Ok(Some(_)) => return Ok(LaunchResult::Accepted),
                Err(_) if in_doubt => return Ok(LaunchResult::Unknown),
                _ => {}
            }
        }
        if !lost {
            return if may_be_starting(&error) { Err(error) } else { Ok(refusal(&error)) };
        }
    }
    Ok(LaunchResult::Unknown)
}

pub(super) fn refusal(error: &Error) -> LaunchResult {
    refused(if is_stale(error) { ExitCause::Aborted } else { ExitCause::LaunchFailed }, error)
}

pub(super) fn stop(channel: &mut Channel, id: proto::ContainerId) -> Result<()> {
    let request = proto::ContainersRequest { ids: vec![id] };
    channel.call("stopContainers", &request).map(|proto::Empty {}| ())
}

pub(super) fn is_running(channel: &mut Channel, id: proto::ContainerId) -> bool {
    status(channel, id).ok().flatten().is_some_and(|status| status.state != COMPLETE)
}

fn try_start(channel: &mut Channel, request: &proto::StartRequest) -> Result<()> {
    let response: proto::StartResponse = channel.call("startContainers", request)?;
    match response.failed.first() {
        Some(failure) => Err(Error::remote(&failure.exception.class, &failure.exception.message)),
        None => Ok(()),
    }
}

fn status(channel: &mut Channel, id: proto::ContainerId) -> Result<Option<proto::ContainerStatus>> {
    let request = proto::ContainersRequest { ids: vec![id] };
    let response: proto::StatusResponse = channel.call("getContainerStatuses", &request)?;
    Ok(response.statuses.into_iter().find(|status| status.id == id))
}

fn may_be_starting(error: &Error) -> bool {
    error.is_transient() || error.class() == Some("NMNotYetReadyException") || lacks_keys(error)
}

/// A node listens before the manager has given it the keys to check a token with, and it then
/// refuses every token. A token that is out of date looks the same.
pub(super) fn lacks_keys(error: &Error) -> bool {
    matches!(error.class(), Some("InvalidToken" | "SaslException" | "NullPointerException"))
}

/// Whether the grant expired, or came from a manager that has restarted since. Neither the node
/// nor the application is at fault.
fn is_stale(error: &Error) -> bool {
    matches!(
        error.class(),
        Some("InvalidContainerException" | "NMNotYetReadyException" | "InvalidToken")
    ) || error.to_string().contains("This token is expired")
}
