//! Trouble between a transport and the real API server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use http::{Method, Request, Response};
use kube::Client;
use kube::client::Body;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use wharfinger_kubernetes::{Kubernetes, KubernetesConfig};

use super::{RUNTIME, Site};

#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// The call is answered with this code, and does not reach the server.
    Refuse(u16),
    /// The server applies the call, and a gateway's 504 comes back.
    LoseReply,
    /// The call is answered as priority and fairness does: 429, plain text, and these seconds in a header.
    Throttle(u64),
    /// The connection fails.
    NoAnswer,
}

/// A caller's own client, which spoils chosen calls and logs the writes to pods.
#[derive(Clone, Default)]
pub(crate) struct Faults(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    faults: VecDeque<(Method, Fault)>,
    for_leases: Option<Fault>,
    log: Vec<(Method, u16)>,
}

impl Faults {
    pub(crate) fn connect(&self, site: &Site, config: KubernetesConfig) -> Kubernetes {
        let (faults, real) = (self.clone(), site.client());
        let service = tower::service_fn(move |call| faults.clone().serve(real.clone(), call));
        let _inside = RUNTIME.enter();
        Kubernetes::new(Client::new(service, site.name), site.name, config).unwrap()
    }

    /// Spoils the next calls of `method` on pods, one fault each.
    pub(crate) fn inject(&self, method: Method, faults: impl IntoIterator<Item = Fault>) {
        let faults = faults.into_iter().map(|fault| (method.clone(), fault));
        self.0.lock().unwrap().faults.extend(faults);
    }

    /// Spoils every call on a Lease, or none.
    pub(crate) fn set_for_leases(&self, fault: Option<Fault>) {
        self.0.lock().unwrap().for_leases = fault;
    }

    /// Each create and delete that was answered, with its code.
    pub(crate) fn take_log(&self) -> Vec<(Method, u16)> {
        std::mem::take(&mut self.0.lock().unwrap().log)
    }

    async fn serve(self, real: Client, call: Request<Body>) -> kube::Result<Response<Body>> {
        let (method, is_for_pods) = (call.method().clone(), call.uri().path().contains("/pods"));
        let fault = {
            let mut script = self.0.lock().unwrap();
            let next = script.faults.pop_front_if(|(wanted, _)| is_for_pods && *wanted == method);
            let for_leases = script.for_leases.filter(|_| call.uri().path().contains("/leases"));
            next.map(|(_, fault)| fault).or(for_leases)
        };
        let response = match fault {
            None => real.send(call).await?,
            Some(Fault::Refuse(code)) => refusal(code),
            Some(Fault::LoseReply) => real.send(call).await.map(|_| refusal(504))?,
            Some(Fault::Throttle(seconds)) => throttled(seconds),
            Some(Fault::NoAnswer) => return Err(kube::Error::Service("the line is dead".into())),
        };
        if is_for_pods && method != Method::GET {
            self.0.lock().unwrap().log.push((method, response.status().as_u16()));
        }
        Ok(response)
    }
}

fn throttled(seconds: u64) -> Response<Body> {
    let response = Response::builder().status(429).header("Retry-After", seconds);
    response.body(b"Too many requests, please try again later.\n".to_vec().into()).unwrap()
}

fn refusal(code: u16) -> Response<Body> {
    let status = json!({"status": "Failure", "code": code, "message": "come back later"});
    Response::builder().status(code).body(status.to_string().into_bytes().into()).unwrap()
}

/// A way to the API server that can be unplugged.
pub(crate) struct Cable {
    pub(crate) port: u16,
    plugged: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Cable {
    pub(crate) fn to(site: &Site) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, server) = (listener.local_addr().unwrap().port(), site.port());
        let (plugged, state) = watch::channel(true);
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(carry(near, server, state.clone()));
            }
        });
        Self { port, plugged, task }
    }

    pub(crate) fn set_plugged(&self, plugged: bool) {
        self.plugged.send_replace(plugged);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn carry(mut near: TcpStream, server: u16, mut plugged: watch::Receiver<bool>) {
    let Ok(mut far) = TcpStream::connect(("127.0.0.1", server)).await else { return };
    tokio::select! {
        biased;
        _ = plugged.wait_for(|plugged| !plugged) => {}
        _ = tokio::io::copy_bidirectional(&mut near, &mut far) => {}
    }
}
