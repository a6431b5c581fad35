//! Why a transport could not be made.

/// Why a transport could not be made. Later trouble comes as events.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting breaks a rule. The text names both.
    #[error("{0}")]
    Invalid(String),
    /// No client could be made from the kubeconfig or the in-cluster account.
    #[error("cannot set up the Kubernetes client")]
    Client(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// [`Kubernetes::new`](crate::Kubernetes::new) was called outside a tokio runtime.
    #[error("a transport on the caller's own client must be made inside a tokio runtime")]
    NoRuntime,
    /// The transport's own thread or runtime could not start.
    #[error("cannot start the transport's thread")]
    Thread(#[source] std::io::Error),
}

impl Error {
    pub(crate) fn invalid(what: &str, value: impl std::fmt::Display, rule: &str) -> Self {
        Self::Invalid(format!("{what} `{:.80}` {rule}", value.to_string()))
    }

    pub(crate) fn client(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Client(Box::new(cause))
    }
}
