//! Which node's jobs a thread takes up next.
//!
//! Each node has a queue that one thread at a time works through. So a stop never overtakes its
//! launch, and a node that hangs holds up one thread and no other node. A node that is down holds
//! up none: its queue is put aside for a while.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) struct Queues<J> {
    /// A node has an entry while it is waiting or a thread is on it.
    nodes: HashMap<String, Queue<J>>,
    /// With the time from which each may be taken up.
    waiting: VecDeque<(String, Instant)>,
    threads: usize,
    max_threads: usize,
}

#[derive(Debug)]
struct Queue<J> {
    jobs: VecDeque<J>,
    down_since: Option<Instant>,
}

/// What a thread that has no node does next.
#[derive(Debug, PartialEq)]
pub(super) enum Turn {
    Serve(String),
    Wait,
    End,
}

impl<J> Queues<J> {
    pub(super) fn new(max_threads: usize) -> Self {
        Self { nodes: HashMap::new(), waiting: VecDeque::new(), threads: 0, max_threads }
    }

    /// Queues `job`, and calls `spawn` if there is use for another thread. It says if one started.
    pub(super) fn push(
        &mut self,
        now: Instant,
        node: String,
        job: J,
        spawn: impl FnOnce() -> bool,
    ) {
        let queue = self.nodes.entry(node.clone()).or_insert_with(|| {
            self.waiting.push_back((node, now));
            Queue { jobs: VecDeque::new(), down_since: None }
        });
        queue.jobs.push_back(job);
        if !self.waiting.is_empty() && self.threads < self.max_threads && spawn() {
            self.threads += 1;
        }
    }

    pub(super) fn next_turn(&mut self, now: Instant) -> Turn {
        let due = self.waiting.iter().position(|(_, from)| *from <= now);
        match due.and_then(|at| self.waiting.remove(at)) {
            Some((node, _)) => Turn::Serve(node),
            None if self.threads <= self.waiting.len() => Turn::Wait,
            None => {
                self.threads -= 1;
                Turn::End
            }
        }
    }

    /// The next job of a node that this thread serves, and since when the node has been down.
    /// After `None` the thread no longer serves it.
    pub(super) fn next_job(&mut self, node: &str) -> Option<(J, Option<Instant>)> {
        let queue = self.nodes.get_mut(node)?;
        let next = queue.jobs.pop_front().map(|job| (job, queue.down_since));
        if next.is_none() {
            self.nodes.remove(node);
        }
        next
    }

    /// Puts `job` back for later, because its node is down. The thread no longer serves the node.
    pub(super) fn postpone(&mut self, now: Instant, node: String, job: J) {
        if let Some(queue) = self.nodes.get_mut(&node) {
            queue.jobs.push_front(job);
            queue.down_since.get_or_insert(now);
            self.waiting.push_back((node, now + RETRY_INTERVAL));
        }
    }

    /// Notes that `node` has answered.
    pub(super) fn on_answer(&mut self, node: &str) {
        if let Some(queue) = self.nodes.get_mut(node) {
            queue.down_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serve(node: &str) -> Turn {
        Turn::Serve(node.into())
    }

    #[test]
    fn a_node_has_one_thread_at_a_time_and_the_threads_are_bounded() {
        let (mut queues, now, mut spawned) = (Queues::new(2), Instant::now(), 0);
        for (job, node) in ["a", "a", "b", "c"].into_iter().enumerate() {
            queues.push(now, node.into(), job, || {
                spawned += 1;
                true
            });
        }
        assert_eq!(
            (spawned, queues.next_turn(now), queues.next_turn(now)),
            (2, serve("a"), serve("b"))
        );
        assert_eq!(
            [(); 3].map(|()| queues.next_job("a")),
            [Some((0, None)), Some((1, None)), None]
        );
        assert_eq!([(); 2].map(|()| queues.next_turn(now)), [serve("c"), Turn::End]);
    }

    #[test]
    fn a_node_that_is_down_keeps_its_order_and_lets_the_others_pass() {
        let (mut queues, now) = (Queues::new(1), Instant::now());
        for (node, job) in [("down", "launch"), ("down", "stop"), ("up", "launch")] {
            queues.push(now, node.into(), job, || true);
        }
        assert_eq!(queues.next_turn(now), serve("down"));
        let (job, _) = queues.next_job("down").unwrap();
        queues.postpone(now, "down".into(), job);
        assert_eq!([(); 2].map(|()| queues.next_turn(now)), [serve("up"), Turn::Wait]);
        assert_eq!(queues.next_turn(now + RETRY_INTERVAL), serve("down"));
        assert_eq!(queues.next_job("down"), Some(("launch", Some(now))));
        queues.on_answer("down");
        assert_eq!(queues.next_job("down"), Some(("stop", None)));
    }
}
