//! What the processes share: lines of JSON over TCP, and state files.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::Wake;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wharfinger::cluster::{DriverMessage, JobAction, JobUpdate, NodeMessage};
use wharfinger::{NodeId, Time, WorkerId};

/// The first four carry the library's own messages. The last two are never sent.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message {
    Node(NodeMessage),
    Action(JobAction),
    Driver(DriverMessage),
    Update(JobUpdate),
    Refused(String),
    Drain(NodeId),
    Hello(WorkerId),
    Run { attempt: String, gpu: String },
    Done { attempt: String, success: bool },
    Dialed,
    Closed,
}

type Received = (Peer, Message);

/// Takes what comes in on a process's connections. `None` only wakes the process.
#[derive(Clone)]
pub(crate) struct Inbox(Sender<Option<Received>>);

/// An inbox, and a function that waits for it until a deadline and gives the time and the messages.
pub(crate) fn inbox() -> (Inbox, impl Fn(Option<Time>) -> (Time, Vec<Received>)) {
    let (origin, (sender, receiver)) = (Instant::now(), mpsc::channel());
    (Inbox(sender), move |deadline| {
        let wait = deadline.map_or(Duration::MAX, |at| at.since(origin.elapsed().into()));
        let all = receiver.recv_timeout(wait).into_iter().chain(receiver.try_iter());
        (origin.elapsed().into(), all.flatten().collect())
    })
}

impl Wake for Inbox {
    fn wake(self: Arc<Self>) {
        self.0.send(None).ok();
    }
}

#[derive(Clone)]
pub(crate) struct Peer(Arc<TcpStream>);

impl Peer {
    /// Connects to the process that [listens](listen) under `name`.
    pub(crate) fn connect(name: &Path) -> Result<Self> {
        let file = File::open(name.with_extension("port"));
        let file = file.with_context(|| format!("{} has not started", name.display()))?;
        // A dead process's port may be another program's by now.
        ensure!(file.try_lock_shared().is_err(), "{} has ended", name.display());
        let port: u16 = serde_json::from_reader(file)?;
        Ok(Self(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?.into()))
    }

    /// A message may be lost with its connection. The next connection makes that good.
    pub(crate) fn send(&self, message: &Message) {
        let line = serde_json::to_string(message).expect("every message is JSON") + "\n";
        (&*self.0).write_all(line.as_bytes()).ok();
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn read_into(self, inbox: &Inbox) {
        self.0.set_nodelay(true).ok();
        let lines = BufReader::new(&*self.0).lines();
        let messages = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        for message in messages.chain([Message::Closed]) {
            inbox.0.send(Some((self.clone(), message))).ok();
        }
    }
}

/// Listens on a port that the system chooses, and names it in a file that is locked meanwhile.
pub(crate) fn listen(name: &Path, inbox: Inbox) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let lock = save(&name.with_extension("port"), &listener.local_addr()?.port())?;
    lock.lock()?;
    thread::spawn(move || {
        let _lock = lock;
        for stream in listener.incoming().flatten() {
            let inbox = inbox.clone();
            thread::spawn(move || Peer(stream.into()).read_into(&inbox));
        }
    });
    Ok(())
}

/// Keeps a connection to `name`, through its restarts.
pub(crate) fn dial(name: PathBuf, inbox: Inbox) {
    thread::spawn(move || {
        loop {
            if let Ok(peer) = Peer::connect(&name) {
                inbox.0.send(Some((peer.clone(), Message::Dialed))).ok();
                peer.read_into(&inbox);
            }
            thread::sleep(Duration::from_millis(50));
        }
    });
}

/// Replaces the file in one move. To outlast a crash of the machine, it would have to sync too.
pub(crate) fn save(path: &Path, state: &impl Serialize) -> Result<File> {
    let dir = path.parent().context("a file is in a directory")?;
    fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(&serde_json::to_vec(state)?)?;
    Ok(draft.persist(path)?)
}

pub(crate) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(serde_json::from_slice(&read?)?)),
    }
}
