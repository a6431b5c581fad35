//! An HTTP proxy whose every tunnel leads to the API server.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use super::{RUNTIME, Site};

type Log = Arc<Mutex<Vec<String>>>;

pub(crate) struct Proxy {
    pub(crate) port: u16,
    requests: Log,
    task: JoinHandle<()>,
}

impl Proxy {
    pub(crate) fn to(site: &Site) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (port, server) = (listener.local_addr().unwrap().port(), site.port());
        let requests = Log::default();
        let log = requests.clone();
        let task = RUNTIME.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                connections.spawn(tunnel(near, server, log.clone()));
            }
        });
        Self { port, requests, task }
    }

    /// The requests since the last call, with their headers.
    pub(crate) fn take_requests(&self) -> String {
        std::mem::take(&mut *self.requests.lock().unwrap()).concat()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn tunnel(near: TcpStream, server: u16, log: Log) -> io::Result<()> {
    let (mut near, mut head) = (BufReader::new(near), String::new());
    while near.read_line(&mut head).await? > 0 && !head.ends_with("\r\n\r\n") {}
    log.lock().unwrap().push(head);
    let mut far = TcpStream::connect(("127.0.0.1", server)).await?;
    near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}
