//! The example `standalone`, with each of its processes killed in turn.
//!
//! It runs the example's binary, which `cargo test` builds unless it is given a `--test`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, test_kill_process};

use crate::support::{Witness, eventually, example};

/// Each task notes where it runs, and then waits until the test lets its fifty through.
const SCRIPT: &str = r#"
    echo "$TASK $TASK_GPU $CUDA_VISIBLE_DEVICES $PART $PPID" >> "$DIR/starts"
    until [ -e "$DIR/gate-$((TASK / 50))" ]; do sleep 0.05; done"#;

/// One life of a master, an agent or a driver. All that it starts inherits the witness's pipe.
struct Part {
    name: &'static str,
    process: Child,
    witness: Witness,
    output: PathBuf,
}

impl Part {
    fn start(dir: &Path, name: &'static str, args: &[&str]) -> Self {
        let home = dir.join(name);
        fs::create_dir(&home).unwrap();
        let (mut witness, output) = (Witness::new(&home), home.join("output"));
        let file = File::create(&output).unwrap();
        let process = Command::new("sh")
            .args(["-c", r#"exec 9>"$DIR/$PART/pipe"; echo >&9; exec "$@""#, "sh"])
            .arg(example("standalone"))
            .args(args.first())
            .arg(dir)
            .args(args.iter().skip(1))
            .env("DIR", dir)
            .env("PART", name)
            .stdin(Stdio::null())
            .stdout(file.try_clone().unwrap())
            .stderr(file)
            .spawn()
            .unwrap();
        witness.sees_the_start();
        Self { name, process, witness, output }
    }

    fn output(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    #[track_caller]
    fn says(&self, words: &str, times: usize) {
        eventually(words, || (self.output().matches(words).count() >= times).then_some(()));
    }

    fn gpus(&self) -> BTreeSet<String> {
        self.says("\n", 1);
        let output = self.output();
        let (_, gpus) = output.lines().next().unwrap().split_once("holds GPUs ").unwrap();
        gpus.split(',').map(Into::into).collect()
    }

    #[track_caller]
    fn succeeds(&mut self) {
        assert!(eventually(self.name, || self.process.try_wait().unwrap()).success());
        self.witness.sees_the_end();
    }

    /// Sends SIGKILL to the one process, and sees all that it started end.
    #[track_caller]
    fn kill(&mut self) {
        assert_eq!(self.process.try_wait().unwrap(), None, "{} has ended by itself", self.name);
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.witness.sees_the_end();
    }
}

impl Drop for Part {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.name, self.output());
        }
    }
}

/// The start of an attempt, as its own process saw it.
#[derive(Debug)]
struct Start {
    task: u32,
    told: String,
    held: String,
    agent: String,
    executor: Pid,
}

fn starts(dir: &Path) -> Vec<Start> {
    let text = fs::read_to_string(dir.join("starts")).unwrap_or_default();
    let parse = |line: &str| {
        let [task, told, held, agent, executor] = Vec::from_iter(line.split(' '))[..] else {
            panic!("a task wrote {line:?}");
        };
        let executor = Pid::from_raw(executor.parse().unwrap()).unwrap();
        let [told, held, agent] = [told, held, agent].map(String::from);
        Start { task: task.parse().unwrap(), told, held, agent, executor }
    };
    text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).map(parse).collect()
}

fn open_gate(dir: &Path, gate: u32) {
    File::create(dir.join(format!("gate-{gate}"))).unwrap();
}

/// Waits until both executors of each agent are in a task that waits at `gate`.
#[track_caller]
fn await_gate(dir: &Path, gate: u32, agents: &[&Part]) {
    eventually("the executors to reach a gate", || {
        let starts = starts(dir);
        let waiting = |agent: &Part| {
            starts.iter().filter(|it| it.task / 50 == gate && it.agent == agent.name).count()
        };
        agents.iter().all(|agent| waiting(agent) == 2).then_some(())
    });
}

/// The agent lives and reaps its executors, so their ids do not linger.
#[track_caller]
fn await_no_executors(dir: &Path, agent: &Part) {
    let mut starts = starts(dir);
    eventually("an agent's executors to end", || {
        starts.retain(|it| it.agent == agent.name && test_kill_process(it.executor).is_ok());
        starts.is_empty().then_some(())
    });
}

#[test]
fn every_task_finishes_on_its_own_gpu_through_kills_and_a_drain() {
    let temp = tempfile::tempdir().unwrap();
    let dir = temp.path();
    let agent = |name, node, gpus| Part::start(dir, name, &["agent", node, "--gpus", gpus]);
    let driver = |name| Part::start(dir, name, &["driver", "--script", SCRIPT]);

    let mut master1 = Part::start(dir, "master1", &["master"]);
    let (mut a1, mut b1) = (agent("a1", "a", "0,1,2,3"), agent("b1", "b", "0,1,2,3"));
    let mut driver1 = driver("driver1");
    assert!(a1.gpus().is_disjoint(&b1.gpus()));
    await_gate(dir, 0, &[&a1, &b1]);

    // The node comes back with other GPUs.
    a1.kill();
    let mut a2 = agent("a2", "a", "4,5");
    await_gate(dir, 0, &[&a2]);
    open_gate(dir, 0);
    await_gate(dir, 1, &[&a2, &b1]);

    // Tasks go on without a master.
    master1.kill();
    open_gate(dir, 1);
    await_gate(dir, 2, &[&a2, &b1]);
    let mut master2 = Part::start(dir, "master2", &["master"]);
    master2.says("registers", 2);

    // The driver dies in full flow, and tasks end while it is away.
    open_gate(dir, 2);
    eventually("task 110", || starts(dir).iter().any(|it| it.task >= 110).then_some(()));
    driver1.kill();
    let mut driver2 = driver("driver2");
    await_gate(dir, 3, &[&a2, &b1]);

    // The node's tasks may finish, and it gets no more, even after a reboot.
    Part::start(dir, "drain", &["drain", "b"]).succeeds();
    driver2.says("will be taken away", 2);
    let before_drain = starts(dir).len();
    open_gate(dir, 3);
    await_no_executors(dir, &b1);
    b1.kill();
    master2.says("node b is lost", 1);
    let mut b2 = agent("b2", "b", "6,7");
    master2.says("node b registers", 2);
    await_gate(dir, 4, &[&a2]);
    open_gate(dir, 4);

    driver2.succeeds();
    await_no_executors(dir, &a2);
    [&mut a2, &mut b2, &mut master2].into_iter().for_each(Part::kill);

    let starts = starts(dir);
    assert!(BTreeSet::from_iter(starts.iter().map(|it| it.task)).into_iter().eq(0..250));
    assert_eq!(starts.len(), 252, "only the two tasks of the killed agent run again");
    assert!(starts[before_drain..].iter().all(|it| it.agent == "a2"));
    for start in &starts {
        let agent = [&a1, &a2, &b1].into_iter().find(|it| it.name == start.agent).unwrap();
        assert!(start.told == start.held && agent.gpus().contains(&start.held), "{start:?}");
    }
    // Each GPU had one executor, which outlived the master and the driver.
    let executors = starts.iter().map(|it| (&it.held, it.executor.as_raw_nonzero()));
    let gpus = BTreeSet::from_iter(starts.iter().map(|it| &it.held));
    assert_eq!((BTreeSet::from_iter(executors).len(), gpus.len()), (6, 6));
}

#[test]
fn with_no_arguments_it_runs_a_whole_cluster() {
    let dir = tempfile::tempdir().unwrap();
    let mut witness = Witness::new(dir.path());
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"exec "$0" 9>pipe"#]).arg(example("standalone")).current_dir(dir.path());
    let output = shell.output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("driver: succeeded"), "{text}");
    witness.sees_the_end();
}
