//! The job master under any order of events, against a record kept from its messages alone.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use wharfinger::cluster::*;
use wharfinger::device::{DeviceRequest, Share};
use wharfinger::{NodeId, ProfileId, Time};

use crate::scenario::*;

#[derive(Clone, Debug)]
enum Step {
    Register(u32),
    Disconnect(u32),
    Drain(u32, u64),
    Submit(JobSpec),
    Remove(Index),
    Limit(Index, u32),
    Start(Index),
    Exit(Index, i32),
    Kill(Index),
    Wait(u64),
}

fn worker(number: u32) -> Node {
    Node::new(format!("w{number}"), size(2 + number, 8)).with_devices(gpus(number % 3, "T4"))
}

fn spec() -> impl Strategy<Value = JobSpec> {
    let kind = || {
        (1..5u32, 0..4u64, 0..5u32, 0..4u32).prop_map(|(cores, mib, limit, sort)| {
            let request = ClaimRequest::new(size(cores, mib));
            let third = DeviceRequest::shared("gpu", Share::new(1, 3).unwrap());
            let request = if sort == 0 { request.with_devices(third) } else { request };
            ExecutorSpec::new(request).with_limit(limit).with_elastic_cores(sort == 1)
        })
    };
    (kind(), prop::option::of(kind()), 4..20u32, 0..2i32, any::<bool>()).prop_map(
        |(first, second, cap, priority, together)| {
            let second = second.map(|kind| kind.with_profile(ProfileId::new(1)));
            let job = second.into_iter().fold(JobSpec::new("job", first), JobSpec::with_executors);
            job.with_max_cores(cap).with_priority(priority).with_all_or_nothing(together)
        },
    )
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        4 => (0..7u32).prop_map(Step::Register),
        1 => (0..7u32).prop_map(Step::Disconnect),
        1 => (0..7u32, 0..90u64).prop_map(|(worker, grace)| Step::Drain(worker, grace)),
        3 => spec().prop_map(Step::Submit),
        1 => any::<Index>().prop_map(Step::Remove),
        1 => (any::<Index>(), 0..6u32).prop_map(|(job, limit)| Step::Limit(job, limit)),
        5 => any::<Index>().prop_map(Step::Start),
        6 => (any::<Index>(), 0..3i32).prop_map(|(executor, code)| Step::Exit(executor, code)),
        1 => any::<Index>().prop_map(Step::Kill),
        3 => (0..100u64).prop_map(Step::Wait),
    ];
    prop::collection::vec(step, 0..100)
}

struct Run {
    cluster: Scenario,
    jobs: Vec<JobId>,
}

impl Run {
    fn new() -> Self {
        Self { cluster: Scenario { starts: false, ..Scenario::new(&[]) }, jobs: Vec::new() }
    }

    /// Any job or executor that ever was, so that many reports are late or repeated.
    fn apply(&mut self, step: Step) {
        let Self { cluster: Scenario { master, now, log, .. }, jobs } = self;
        let launched = log.iter().filter_map(|action| match action {
            JobAction::Launch(executor) => Some(executor.id()),
            _ => None,
        });
        let (executors, now): (Vec<_>, _) = (launched.collect(), *now);
        match step {
            Step::Register(number) => master.register_node(now, worker(number)).unwrap(),
            Step::Disconnect(number) => master.remove_node(now, worker(number).id()),
            Step::Drain(number, grace) => {
                drop(master.drain_node(now, worker(number).id(), secs(grace)))
            }
            Step::Submit(spec) => jobs.push(master.submit(now, spec).unwrap()),
            Step::Wait(seconds) => self.cluster.wait(seconds),
            Step::Remove(_) | Step::Limit(..) if jobs.is_empty() => {}
            Step::Remove(job) => master.remove_job(now, *job.get(jobs)),
            Step::Limit(job, limit) => {
                drop(master.set_executor_limit(now, *job.get(jobs), ProfileId::DEFAULT, limit))
            }
            _ if executors.is_empty() => {}
            Step::Start(executor) => master.executor_started(now, *executor.get(&executors)),
            Step::Exit(executor, code) => self.cluster.exits(*executor.get(&executors), code),
            Step::Kill(executor) => master.kill_executor(now, *executor.get(&executors)),
        }
        self.cluster.settle();
    }

    /// Each live job has been told of exactly the executors that it has.
    fn check_what_jobs_were_told(&self) {
        for (job, _) in self.cluster.master.jobs() {
            let (mut known, mut ever) = (BTreeMap::new(), BTreeSet::new());
            for update in self.cluster.told(job) {
                match update {
                    JobUpdate::Added(executor) => {
                        assert!(ever.insert(executor.id()));
                        known.insert(executor.id(), (executor.clone(), ExecutorState::Launching));
                    }
                    JobUpdate::Changed { executor: id, state, .. } => {
                        known.get_mut(id).unwrap().1 = *state
                    }
                    JobUpdate::Lost { executor: id, .. } => assert!(known.remove(id).is_some()),
                    _ => {}
                }
            }
            assert_eq!(known.into_values().collect::<Vec<_>>(), self.cluster.master.executors(job));
        }
    }

    /// A job that is called busy, with nobody to yield to, has no room for its first kind.
    fn check_that_no_room_is_left_unused(&mut self) {
        for &job in &self.jobs {
            let master = &mut self.cluster.master;
            let single =
                master.jobs().iter().any(|(id, spec)| *id == job && spec.executors().len() == 1);
            if let (true, Some(JobStatus::Busy(refusal))) = (single, master.explain(job)) {
                assert!(refusal.room() < refusal.wanted().into(), "{job} waits though {refusal}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_books_follow_the_messages_and_end_empty(steps in steps()) {
        let mut run = Run::new();
        for step in steps {
            run.apply(step);
            run.check_what_jobs_were_told();
            run.check_that_no_room_is_left_unused();
        }
        let Run { mut cluster, jobs } = run;
        jobs.iter().for_each(|&job| cluster.act(|master, now| master.remove_job(now, job)));
        cluster.wait(100);
        prop_assert!(cluster.master.inventory().nodes().all(|node| node.claims().count() == 0));
        prop_assert_eq!(cluster.master.poll_timeout(), None);
    }

    #[test]
    fn every_job_starts_or_cannot_fit_once_those_that_run_finish(steps in steps()) {
        let mut run = Run::new();
        steps.into_iter().for_each(|step| run.apply(step));
        let Run { mut cluster, jobs } = run;
        cluster.starts = true;
        for _ in 0..=jobs.len() {
            cluster.wait(100_000);
            let running: Vec<_> = jobs.iter().filter(|&&job| !cluster.live(job).is_empty()).collect();
            running.into_iter().for_each(|&job| cluster.finish(job));
        }
        for job in jobs {
            let status = cluster.master.explain(job).unwrap();
            prop_assert!(!matches!(status, JobStatus::Busy(_) | JobStatus::Yielding(_)), "{job}: {status}");
        }
    }

    #[test]
    fn a_restore_at_any_step_changes_nothing(steps in steps(), origin in 0..5000u64) {
        let mut run = Run::new();
        steps.into_iter().for_each(|step| run.apply(step));
        let Run { cluster: Scenario { master: old, now: then, .. }, jobs } = run;
        let now = Time::from_secs(origin);
        let mut new = JobMaster::restore(old.save(then), patient(), JobPolicies::new(), now, 2).unwrap();

        let again = JobMaster::restore(new.save(now), patient(), JobPolicies::new(), now, 3).unwrap();
        let twice = JobMaster::restore(old.save(then), patient(), JobPolicies::new(), then, 3).unwrap();
        prop_assert_eq!(again.save(now), twice.save(then));
        prop_assert_eq!(new.jobs(), old.jobs());
        prop_assert!(new.history().eq(old.history()));
        let free = |master: &JobMaster| -> Vec<(NodeId, _, Vec<_>)> {
            let nodes = master.inventory().nodes();
            nodes.map(|it| (it.node().id().clone(), it.free().clone(), it.pool().free_parts().collect())).collect()
        };
        prop_assert_eq!(free(&new), free(&old));
        for job in jobs {
            prop_assert_eq!(new.executors(job), old.executors(job));
            let failures = |master: &JobMaster, at| master.failure_tracker(job).map(|it| it.failures(at));
            prop_assert_eq!(failures(&new, now), failures(&old, then));
        }
        prop_assert!(std::iter::from_fn(|| new.poll_action(now)).all(|it| !matches!(it, JobAction::Launch(_))));
    }
}
