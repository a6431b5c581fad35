//! What a failed call says: why, whether the server was reached, and how long to pause.

use std::error::Error;
use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{Request, Response};
use kube::Client;
use kube::client::Body;
use kube::core::Status;
use kube::core::response::StatusDetails;

const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub(crate) struct Setback {
    pub(crate) reason: String,
    /// The least that the server asks for.
    pub(crate) pause: Duration,
    /// No answer came, or the server no longer knows the account. Any other answer shows that the
    /// manager is there.
    pub(crate) cut_off: bool,
}

impl Setback {
    /// Goes by the innermost cause, since the outer layers only name the libraries that it came through.
    pub(crate) fn of(error: &(dyn Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        let cause = causes.last().unwrap_or(error);
        let Some(status) = cause.downcast_ref::<Box<Status>>() else {
            return Self::unanswered(format!("the API server cannot be reached: {cause}"));
        };
        let seconds = status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
        Self {
            reason: format!("the API server answered {}: {}", status.code, status.message),
            pause: Duration::from_secs(seconds.into()).min(LONGEST_PAUSE),
            cut_off: status.code == 401,
        }
    }

    pub(crate) fn timed_out() -> Self {
        Self::unanswered("the API server did not answer in time".into())
    }

    pub(crate) fn unanswered(reason: String) -> Self {
        Self { reason, pause: Duration::ZERO, cut_off: true }
    }
}

/// A client whose errors keep the `Retry-After` header, which kube drops. Priority and fairness
/// gives its delay nowhere else.
pub(crate) fn keeping_retry_after(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request: Request<Body>| {
        let client = client.clone();
        async move { fold_retry_after(client.send(request).await?).await }
    };
    Client::new(tower::service_fn(send), namespace)
}

async fn fold_retry_after(response: Response<Body>) -> kube::Result<Response<Body>> {
    let code = response.status().as_u16();
    let header = response.headers().get(RETRY_AFTER).filter(|_| code >= 400);
    let Some(seconds) = header.and_then(|it| it.to_str().ok()?.trim().parse::<u32>().ok()) else {
        return Ok(response);
    };
    let body = response.into_body().collect_bytes().await?;
    let plain = || Status::failure(String::from_utf8_lossy(&body).trim(), "");
    let mut status = serde_json::from_slice(&body).unwrap_or_else(|_| plain()).with_code(code);
    let details = status.details.get_or_insert_with(|| StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    });
    details.retry_after_seconds = details.retry_after_seconds.max(seconds);
    Err(kube::Error::Api(status.boxed()))
}
