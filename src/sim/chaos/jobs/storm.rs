//! The inputs and faults of a run. After the last, every node is put back in service.

use std::time::Duration;

use super::event::Event;
use super::fit::{MAX_GPUS, Machine};
use super::plan::{self, Job, Settings, Style, gpu, node_id, secs};
use super::queues::{LEAVES, NAMES};
use super::run::Run;
use crate::cluster::JobId;
use crate::model::{Error, Exit, Time};
use crate::sim::rng::Rng;

pub(super) struct Storm {
    rng: Rng,
    style: Style,
    /// Of a hundred inputs, how many are not submissions.
    fault_rate: u32,
    /// The most seconds between two inputs.
    pause: u32,
    left: u32,
    next: Option<Time>,
}

impl Storm {
    pub(super) fn new(mut rng: Rng, style: Style) -> Self {
        let fault_rate = rng.choose(if style == Style::Storm { [0, 40, 65] } else { [0, 10, 25] });
        let pause = if style == Style::Duel { 80 } else { rng.choose([4, 15, 40]) };
        Self { left: rng.between(8, 45), rng, style, fault_rate, pause, next: Some(Time::ZERO) }
    }

    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.next
    }

    /// Gives the inputs that are due.
    pub(super) fn strike(&mut self, run: &mut Run) -> Result<(), Error> {
        // Some restores come in the middle of whatever the master is doing by itself.
        if self.fault_rate > 0 && self.rng.chance(2) {
            self.restore(run);
        }
        while self.next.take_if(|at| *at <= run.now).is_some() {
            let Some(left) = self.left.checked_sub(1) else { return calm(run) };
            let pause =
                if self.rng.chance(15) { Duration::ZERO } else { self.rng.delay(self.pause) };
            (self.left, self.next) = (left, Some(run.now + pause));
            match self.rng.chance(self.fault_rate) {
                true if self.style == Style::Backfill => self.restore(run),
                true if self.rng.chance(55) => self.upset_node(run)?,
                true => self.upset_jobs(run)?,
                false => self.submit(run)?,
            }
        }
        Ok(())
    }

    fn restore(&mut self, run: &mut Run) {
        run.restore_after = Some(self.rng.choose([0, 0, 1, 2, 3, 5, u32::MAX, u32::MAX]));
    }

    fn submit(&mut self, run: &mut Run) -> Result<(), Error> {
        if self.style == Style::Duel {
            Vec::from_iter(run.witness.books().waiting())
                .into_iter()
                .for_each(|it| remove(run, it));
        }
        let job = Job::random(&mut self.rng, self.style);
        let mut given = job.clone();
        (run.tampering.job)(&mut given);
        let id = run.master.submit(run.clock(), given.spec())?;
        run.see(Event::Submitted(id, job));
        Ok(())
    }

    fn upset_jobs(&mut self, run: &mut Run) -> Result<(), Error> {
        let (rng, now, books) = (&mut self.rng, run.clock(), run.witness.books());
        let Some(&job) = rng.pick(&Vec::from_iter(books.jobs.keys().copied())) else {
            return Ok(());
        };
        // The job may have ended in this round, and a queue may be full, so a refusal is no fault.
        match rng.between(0, 6) {
            0 => remove(run, job),
            1 => {
                let queue = rng.between(0, LEAVES as u32 - 1) as usize;
                if run.master.set_queue(now, job, NAMES[queue]).is_ok() {
                    run.see(Event::Moved(job, queue));
                }
            }
            2 => {
                let priority = plan::priority(rng);
                if run.master.set_priority(now, job, priority).is_ok() {
                    run.see(Event::Prioritised(job, priority));
                }
            }
            3 => {
                let cluster = run.nodes.hosts.iter().map(|it| it.machine.size).sum();
                let backs_off = books.settings.backs_off;
                let settings = Settings { backs_off, ..Settings::random(rng, self.style, cluster) };
                let mut given = settings.clone();
                (run.tampering.settings)(&mut given);
                run.master.reconfigure(now, given.config())?;
                run.see(Event::Configured(Box::new(settings)));
            }
            4 => self.restore(run),
            _ => {
                if let Some(&held) = rng.pick(&Vec::from_iter(books.held.values())) {
                    run.nodes.end(run.now, &held.seat, Exit::from_code(1));
                }
            }
        }
        Ok(())
    }

    fn upset_node(&mut self, run: &mut Run) -> Result<(), Error> {
        let (rng, now) = (&mut self.rng, run.clock());
        let node = rng.between(0, run.nodes.hosts.len() as u32 - 1) as usize;
        let resized = Machine { size: plan::machine_size(rng), ..run.nodes.hosts[node].machine };
        let device = rng.chance(40).then(|| rng.between(0, 1) as usize);
        match if run.nodes.hosts[node].is_up { rng.between(0, 9) } else { 0 } {
            0 | 1 => {
                run.nodes.crash(node);
                if rng.chance(40) {
                    run.nodes.hosts[node].machine = resized;
                }
                run.boot(node)?;
            }
            2 => run.nodes.crash(node),
            3 if rng.chance(30) => {
                run.nodes.crash(node);
                run.master.remove_node(now, node_id(node));
                run.see(Event::NodeLost(node));
                for gpu in (0..MAX_GPUS).map(Some).chain([None]) {
                    run.see(Event::Drained(node, gpu, None));
                }
            }
            3 => {
                run.nodes.crash(node);
                run.master.node_lost(now, node_id(node));
                run.see(Event::NodeLost(node));
            }
            4 | 5 => {
                let grace = rng.choose([secs(0), secs(5), secs(40), Duration::MAX]);
                let result = match device {
                    Some(at) => run.master.drain_device(now, node_id(node), &gpu(at), grace),
                    None => run.master.drain_node(now, node_id(node), grace),
                };
                if result.is_ok() {
                    run.see(Event::Drained(node, device, Some(run.now + grace)));
                }
            }
            6 => resume(run, node)?,
            7 => {
                if run.master.resize_node(now, plan::describe(node, &resized)).is_ok() {
                    run.nodes.hosts[node].machine = resized;
                    run.see(Event::Resized(node, resized));
                }
            }
            _ => run.nodes.list(run.now + rng.delay(40), node),
        }
        Ok(())
    }
}

fn remove(run: &mut Run, job: JobId) {
    run.master.remove_job(run.clock(), job);
    run.see(Event::Removed(job));
}

/// Ends the drains of a node and of its devices.
fn resume(run: &mut Run, node: usize) -> Result<(), Error> {
    if run.witness.books().nodes[node].drain.is_some() {
        run.master.resume_node(run.clock(), node_id(node))?;
        run.see(Event::Drained(node, None, None));
    }
    for at in 0..MAX_GPUS {
        if run.witness.books().nodes[node].gpu_drains[at].is_some() {
            run.master.resume_device(run.clock(), node_id(node), &gpu(at))?;
            run.see(Event::Drained(node, Some(at), None));
        }
    }
    Ok(())
}

fn calm(run: &mut Run) -> Result<(), Error> {
    for node in 0..run.nodes.hosts.len() {
        if !run.nodes.hosts[node].is_up {
            run.boot(node)?;
        }
        resume(run, node)?;
    }
    Ok(())
}
